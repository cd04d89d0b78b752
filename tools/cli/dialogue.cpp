#include "tools/cli/dialogue.h"

#include <cinttypes>

#include "tools/support/engine/output.h"
#include "tools/support/engine/reply.h"
#include "tools/support/program/console.h"

namespace shears {
namespace {

uint64_t tokens_of(const shears_statistics& now) { return now.position + now.waiting_tokens; }

// What was read cannot be taken back, so the user is told if it is not all.
void add_file(Document& document, Controls controls, PromptReader& reader) {
  try {
    reader.add_gradually(document, controls);
  } catch (const std::exception&) {
    note("only the start of the file was read, which stays in the chat until /clear");
    throw;
  }
}

}  // namespace

Dialogue::Dialogue(const LoadedEngine& engine, const Script& script, const Sampling& sampling,
                   const SchemaFlag& schema, const StateNote& note)
    : engine_(engine),
      conversation_(engine.handle()),
      script_(script),
      sampling_(sampling),
      seed_(sampling.options.seed),
      schema_(schema),
      note_(note) {
  schema.apply_to(conversation_);
}

// The user's turn is opened only to close the system's, which then is all that a reset keeps.
void Dialogue::begin(size_t keep) {
  PromptReader reader(conversation_);
  script_.begin_system(reader);
  reader.begin_turn(SHEARS_USER);
  call(shears_reset, conversation_);
  check(attempt(shears_pin, conversation_, keep), "--keep");
  call(shears_read_ahead, conversation_);
}

// It completes what Ctrl-C cut short. An empty system prompt leaves no token, so it is given again.
void Dialogue::prepare(PromptReader& reader) {
  ++version_;
  shears_resume(conversation_);
  call(shears_end_questions, conversation_);
  if (script_.text().system && statistics_of(conversation_).position == 0) {
    script_.begin_system(reader);
  }
}

void Dialogue::say(std::string_view message) {
  Document document(message);
  PromptReader reader(conversation_);
  prepare(reader);
  reader.begin_turn(SHEARS_USER);
  reader.add_gradually(document, script_.text().controls);
  reader.add(script_.text().instruction, Controls::as_text);
  reply(reader);
}

void Dialogue::read(const std::string& path, std::string_view question) {
  Document document(path, {});
  document.require_text();
  PromptReader reader(conversation_);
  prepare(reader);
  reader.begin_turn(SHEARS_USER);
  if (question.empty()) return read_unasked(document, reader);

  const Controls controls = script_.text().controls;
  const std::string led = lead_to_question(question, script_.is_raw());
  call(shears_add_question, conversation_, led.data(), led.size(), flags_of(controls));
  add_file(document, controls, reader);
  call(shears_end_questions, conversation_);
  reader.add(script_.text().instruction, Controls::as_text);
  reader.add(led, controls);
  reply(reader);
}

void Dialogue::read_unasked(Document& document, PromptReader& reader) {
  const uint64_t start = tokens_of(statistics_of(conversation_));
  add_file(document, script_.text().controls, reader);
  call(shears_read_ahead, conversation_);
  reader.erase_progress();

  const shears_statistics now = statistics_of(conversation_);
  const uint64_t held = now.position - now.evicted;
  if (now.evicted == 0 || now.position - start + now.pinned <= held) {
    return note("the file is read; now ask about it");
  }
  warn("the file overflows the cache, which holds %" PRIu64 " of its %" PRIu64
       " tokens, so a summary will be partial. /read FILE QUESTION keeps what a question needs",
       held - std::min(held, now.pinned), now.position - start);
}

// Each reply has a seed of its own, so a chat that is resumed needs only the same -s to go on
// alike.
void Dialogue::reply(PromptReader& reader) {
  reader.begin_turn(SHEARS_ASSISTANT);
  reader.finish();
  const shears_statistics before = statistics_of(conversation_);
  sampling_.options.seed = seed_ + before.position;
  sampling_.apply_to(conversation_);
  Output out;
  const Reply reply =
      generate_reply(conversation_, sampling_.max_tokens, [&](std::string_view text) {
        out.put_text(text);
        out.flush();
        return !out.closed();
      });
  out.put("\n");
  out.flush();
  output_closed_ = out.closed() && !interrupted();

  const shears_statistics after = statistics_of(conversation_);
  prompt_speed_ = speed(reader.tokens(), reader.seconds());
  decode_speed_ = speed(after.decoded_tokens - before.decoded_tokens,
                        after.decode_seconds - before.decode_seconds);
  schema_.warn_if_cut_off(reply);
  if (reply.reason() == reason::kCacheFull || reply.reason() == reason::kEndOfPositions) {
    note("the conversation has no more room (%s); /clear starts again", reply.reason());
  }
  throw_if_interrupted();
}

void Dialogue::pin(std::string_view text) {
  PromptReader reader(conversation_);
  prepare(reader);
  const shears_error error = attempt(shears_pin_text, conversation_, text.data(), text.size(),
                                     flags_of(script_.text().controls));
  if (error.code == SHEARS_CANNOT_PIN) {
    throw Failure(std::string(error.message) + "; a new chat with --max-pinned N has more room");
  }
  check(error);
}

void Dialogue::clear() {
  ++version_;
  call(shears_reset, conversation_);
}

void Dialogue::save(const std::string& path) { save_state(conversation_, path, note_); }

void Dialogue::load(const std::string& path) {
  const StateNote theirs = read_note(path, StateNote::Kind::chat);
  const shears_error error = attempt(shears_load_state, conversation_, path.c_str());
  if (error.code == SHEARS_OTHER_OPTIONS && theirs.pin_room != note_.pin_room) {
    throw Failure(path + ": " + error.message + "; open it with --prompt-cache, or --max-pinned " +
                  std::to_string(theirs.pin_room));
  }
  check(error, path);
  note_.script = theirs.script;
  ++version_;
}

void Dialogue::print_statistics() const {
  const shears_statistics now = statistics_of(conversation_);
  Output out;
  out.print("%" PRIu64 " tokens, %" PRIu64 " evicted, %" PRIu64
            " pinned | last turn read at %.0f/s, generated at %.1f/s | memory %s, KV %s\n",
            tokens_of(now), now.evicted, now.pinned, prompt_speed_, decode_speed_,
            SizeText(engine_.footprint().total_bytes()).c_str(),
            SizeText(engine_.footprint().plan.bytes(Category::kv)).c_str());
  out.flush();
}

}  // namespace shears
