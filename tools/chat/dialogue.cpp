#include "tools/chat/dialogue.h"

#include <cinttypes>

#include "tools/cli/console.h"
#include "tools/run/reply.h"

namespace shears {
namespace {

uint64_t tokens_of(const shears_statistics& now) { return now.position + now.waiting_tokens; }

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

// It also completes what Ctrl-C cut short.
void Dialogue::prepare(PromptReader& reader) {
  ++version_;
  shears_resume(conversation_);
  const shears_statistics now = statistics_of(conversation_);
  if (tokens_of(now) == 0 && now.waiting_bytes == 0) {
    script_.begin_system(reader);
  } else {
    call(shears_end_questions, conversation_);
  }
}

void Dialogue::say(std::string_view message) {
  PromptReader reader(conversation_);
  prepare(reader);
  reader.begin_turn(SHEARS_USER);
  reader.add(message, script_.text().controls);
  reader.add(script_.text().instruction, Controls::as_text);
  reply(reader);
}

void Dialogue::read(const std::string& path, std::string_view question) {
  Document document(path, {});
  const Controls controls = script_.text().controls;
  const std::string led = lead_to_question(question, script_.is_raw());
  PromptReader reader(conversation_);
  prepare(reader);
  reader.begin_turn(SHEARS_USER);
  if (!question.empty()) {
    call(shears_add_question, conversation_, led.data(), led.size(), flags_of(controls));
  }
  const uint64_t start = tokens_of(statistics_of(conversation_));
  reader.add(document, controls);
  call(shears_end_questions, conversation_);
  reader.erase_progress();

  if (question.empty()) {
    const shears_statistics now = statistics_of(conversation_);
    const uint64_t tokens = now.position - start;
    const uint64_t held = now.position - now.evicted;
    note("read %" PRIu64 " tokens", tokens);
    if (tokens <= held - std::min(held, now.pinned) || now.evicted == 0) return;
    return warn("the file overflows the cache, which holds %" PRIu64
                " tokens, so parts of it were dropped and a summary will be partial. "
                "/read FILE QUESTION keeps what a question needs",
                held);
  }
  reader.add(script_.text().instruction, Controls::as_text);
  reader.add(led, controls);
  reply(reader);
}

// Each reply has a seed of its own, so a chat that is resumed needs only the same -s to go on
// alike.
void Dialogue::reply(PromptReader& reader) {
  reader.begin_turn(SHEARS_ASSISTANT);
  reader.finish();
  const shears_statistics before = statistics_of(conversation_);
  sampling_.options.seed = seed_ + before.position;
  sampling_.apply_to(conversation_);
  const Reply reply =
      generate_reply(conversation_, sampling_.most_tokens, [&](std::string_view text) {
        out_.put_text(text);
        out_.flush();
        return !out_.closed();
      });
  out_.put("\n");
  out_.flush();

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
    throw Failure(std::string(error.message) + "; a new chat with --max-pinned N has more");
  }
  check(error);
}

// Pins that Ctrl-C left half read are read anew.
void Dialogue::clear() {
  ++version_;
  const shears_statistics now = statistics_of(conversation_);
  call(now.position < now.pinned ? shears_clear : shears_reset, conversation_);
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

void Dialogue::print_statistics() {
  const shears_statistics now = statistics_of(conversation_);
  out_.print("%" PRIu64 " tokens, %" PRIu64 " evicted, %" PRIu64
             " pinned | last turn read at %.0f/s, generated at %.1f/s | memory %s, KV %s\n",
             tokens_of(now), now.evicted, now.pinned, prompt_speed_, decode_speed_,
             SizeText(engine_.footprint().total_bytes()).c_str(),
             SizeText(engine_.footprint().plan.bytes(Category::kv)).c_str());
  out_.flush();
}

}  // namespace shears
