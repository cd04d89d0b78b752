// The C API: saved states. docs/state.md describes the file.
#include <cinttypes>

#include "runtime/api/handles.h"
#include "runtime/base/state_file.h"
#include "runtime/decode/fingerprint.h"

using namespace shears;

namespace {

using Pin = shears_conversation::Pin;

static_assert(SHEARS_NOTE_BYTES == limits::kNoteBytes);

std::string_view format_name(const Engine& engine) {
  return engine.chat().format() == nullptr ? "none" : engine.chat().format()->name;
}

// Whether the format leaves the model to think first, and could be told otherwise.
uint8_t reasons(const Engine& engine) {
  const ChatFormat* format = engine.chat().format();
  return format != nullptr && format->without_reasoning != nullptr ? 1 : 0;
}

void save(StateWriter& out, const shears_conversation& conversation) {
  const Engine& engine = *conversation.engine->core;
  out.put<uint64_t>(fingerprint_of(engine));
  out.put_list<char>(format_name(engine));
  out.put<uint8_t>(reasons(engine));
  conversation.core->save(out);
  conversation.reader.save(out);

  // The automaton is the caller's, so a reply under one cannot go on.
  const shears_conversation::State& state = conversation.state;
  const bool replying = state.replying && !conversation.automaton;
  conversation.core->reply().save(out, replying);
  state.turns.save(out);
  state.turns_after_pins.save(out);
  out.put<Pin>(state.pin_turn);
  out.put<uint8_t>(replying ? 1 : 0);
}

void check_origin(StateReader& in, const Engine& engine) {
  const auto theirs = in.get<uint64_t>();
  if (const uint64_t ours = fingerprint_of(engine); theirs != ours) {
    in.refuse(fail(Code::other_model,
                   "the state is of another model, or of another type of its weights: its "
                   "fingerprint is %016" PRIx64 ", and this model's is %016" PRIx64,
                   theirs, ours));
  }
  std::array<char, limits::kNameBytes> room{};
  if (const std::string_view name = in.get_text(room, "chat format"); name != format_name(engine)) {
    in.refuse(fail(Code::other_options,
                   "the state was saved with the chat format %s; this one is %s",
                   Printable(name).c_str(), format_name(engine).data()));
  }
  if (const auto reasoned = in.get_up_to<uint8_t>(1, "chat format"); reasoned != reasons(engine)) {
    in.refuse(fail(Code::other_options, "the state was saved with reasoning %s",
                   reasoned != 0 ? "on; here it is off" : "off; here it is on"));
  }
}

Status load(StateReader& in, shears_conversation& conversation) {
  const Engine& engine = *conversation.engine->core;
  std::array<char, limits::kNoteBytes> note{};
  in.get_text(note, "note");
  check_origin(in, engine);
  conversation.core->load(in, engine.shape().vocabulary);
  conversation.reader.load(in);
  conversation.core->reply().load(in);

  shears_conversation::State state;
  state.turns = TurnState::load(in, engine.chat());
  state.turns_after_pins = TurnState::load(in, engine.chat());
  state.pin_turn = in.get_enum(Pin::yes, "turn");
  state.replying = in.get_up_to<uint8_t>(1, "reply") != 0 && !conversation.automaton;
  in.require(in.at_end(), "length");
  if (in.applies()) conversation.state = state;
  return in.status();
}

}  // namespace

shears_code shears_save_state(shears_conversation* conversation, const char* path, const void* note,
                              size_t note_size, shears_error* error) {
  return as_only_call(conversation, error, [&] {
    SHEARS_TRY(require(path, "path"));
    if (note_size > 0) SHEARS_TRY(require(note, "note"));
    if (note_size > limits::kNoteBytes) {
      return fail(Code::bad_argument, "the note has %zu bytes; the limit is %zu", note_size,
                  limits::kNoteBytes);
    }
    StateWriter out;
    SHEARS_TRY(out.open(path));
    SHEARS_TRY(conversation->reader.read_settled());
    out.put_list<char>({static_cast<const char*>(note), note_size});
    save(out, *conversation);
    return out.finish();
  });
}

shears_code shears_load_state(shears_conversation* conversation, const char* path,
                              shears_error* error) {
  return as_only_call(conversation, error, [&] {
    SHEARS_TRY(require(path, "path"));
    StateReader in;
    SHEARS_TRY(in.open(path));
    SHEARS_TRY(load(in, *conversation));
    in.start_applying();
    const Status status = load(in, *conversation);
    if (!status.ok()) SHEARS_TRY(conversation->clear());
    return status;
  });
}

shears_code shears_read_state_note(const char* path, char note[SHEARS_NOTE_BYTES], size_t* size,
                                   shears_error* error) {
  return reporting(error, [&] {
    SHEARS_TRY(require(path, "path"));
    SHEARS_TRY(require(note, "note"));
    SHEARS_TRY(require(size, "size"));
    StateReader in;
    SHEARS_TRY(in.open(path));
    *size = in.get_text({note, limits::kNoteBytes}, "note").size();
    return in.status();
  });
}
