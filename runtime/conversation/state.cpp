// A conversation in a file. docs/state.md describes it.
#include <cinttypes>

#include "runtime/base/state_file.h"
#include "runtime/conversation/conversation.h"
#include "runtime/decode/fingerprint.h"

namespace shears {
namespace {

std::string_view format_name(const Engine& engine) {
  return engine.chat().format() == nullptr ? "none" : engine.chat().format()->name;
}

// Whether the format leaves the model to think first, and could be told otherwise.
uint8_t reasons(const Engine& engine) {
  const ChatFormat* format = engine.chat().format();
  return format != nullptr && format->without_reasoning != nullptr ? 1 : 0;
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

}  // namespace

Status Conversation::save(const char* path, std::string_view note) {
  if (note.size() > limits::kNoteBytes) {
    return fail(Code::bad_argument, "the note has %zu bytes; the limit is %zu", note.size(),
                limits::kNoteBytes);
  }
  StateWriter out;
  SHEARS_TRY(out.open(path));
  SHEARS_TRY(prefill_.read_settled());
  out.put_list<char>(note);
  write_state(out);
  return out.finish();
}

// The first reading only checks, so that a file that is refused changes nothing.
Status Conversation::load(const char* path) {
  StateReader in;
  SHEARS_TRY(in.open(path));
  SHEARS_TRY(read_state(in));
  in.start_applying();
  const Status status = read_state(in);
  if (!status.ok()) SHEARS_TRY(clear());
  return status;
}

void Conversation::write_state(StateWriter& out) const {
  out.put<uint64_t>(fingerprint_of(*engine_));
  out.put_list<char>(format_name(*engine_));
  out.put<uint8_t>(reasons(*engine_));
  sequence_->save(out);
  prefill_.save(out);

  // The automaton is the caller's, so a reply under one cannot go on.
  const bool replying = state_.replying && !automaton_;
  reply_.save(out, replying);
  state_.turns.save(out);
  state_.turns_after_pins.save(out);
  out.put<PinTurn>(state_.pin_turn);
  out.put<uint8_t>(replying ? 1 : 0);
}

Status Conversation::read_state(StateReader& in) {
  std::array<char, limits::kNoteBytes> note{};
  in.get_text(note, "note");
  check_origin(in, *engine_);
  sequence_->load(in, engine_->shape().vocabulary);
  prefill_.load(in);
  reply_.load(in);

  State state;
  state.turns = TurnState::load(in, engine_->chat());
  state.turns_after_pins = TurnState::load(in, engine_->chat());
  state.pin_turn = in.get_enum(PinTurn::yes, "turn");
  state.replying = in.get_up_to<uint8_t>(1, "reply") != 0 && !automaton_;
  in.require(in.at_end(), "length");
  if (in.applies()) state_ = state;
  return in.status();
}

}  // namespace shears
