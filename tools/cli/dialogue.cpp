#include "tools/cli/dialogue.h"

#include <cinttypes>

#include "tools/cli/progress_sink.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/output.h"

namespace shears {
namespace {

uint64_t tokens_of(const shears_statistics& now) { return now.position + now.waiting_tokens; }

// What was read cannot be taken back, so the user is told if it is only the start of a file.
class ChatSink final : public ProgressSink {
 public:
  ChatSink(const shears_conversation* conversation, const Document& document)
      : ProgressSink(conversation, &document), document_(document) {}

  bool on_text(std::string_view text) override {
    out.put_text(text);
    out.flush();
    return !out.closed();
  }
  void on_failure() override {
    if (document_.input() != nullptr && !document_.has_ended()) {
      note("only the start of the file was read, which stays in the chat until /clear");
    }
    try {
      throw;
    } catch (const ApiError& error) {
      if (error.code != SHEARS_NOT_FINITE) throw;
      throw Failure(error.what() + std::string("\n/clear or /load lets the chat go on."));
    }
  }

  Output out;

 private:
  const Document& document_;
};

}  // namespace

Dialogue::Dialogue(const EngineHandle& engine, const RequestFlags& flags, bool is_raw,
                   const StateNote& note)
    : engine_(engine),
      conversation_(engine.conversation()),
      scheduler_(engine.get()),
      flags_(flags),
      is_raw_(is_raw),
      note_(note) {}

// The user's turn is opened only to close the system's, which then is all that a reset keeps.
void Dialogue::begin(size_t keep) {
  Request request{.goal = Request::Goal::feed,
                  .messages = flags_.opening(),
                  .text_flags = flags_.turns.text_flags};
  request.messages.push_back({SHEARS_USER});
  feed(request);
  call(shears_reset, conversation_);
  check(attempt(shears_pin, conversation_, keep), "--keep");
  feed({.goal = Request::Goal::read_ahead});
}

void Dialogue::feed(const Request& request) {
  ProgressSink progress(conversation_, nullptr);
  scheduler_.run(request, progress);
}

// It completes what Ctrl-C cut short. An empty system prompt leaves no token, so it is given again.
//
// Each reply has a seed of its own, so a chat that is resumed needs only the same -s to go on
// alike. The first has that of -s itself, as the reply of `run` does.
Request Dialogue::next_request() {
  ++version_;
  feed({.goal = Request::Goal::end_document});
  const shears_statistics now = statistics_of(conversation_);
  Request request = flags_.defaults();
  if (now.position == 0) request.messages = flags_.opening();
  request.keeps_up = true;
  request.sampling.options.seed += now.position - std::min(now.position, now.pinned);
  return request;
}

void Dialogue::say(std::string_view message) {
  Document document(message);
  Request request = next_request();
  request.messages.push_back({.role = SHEARS_USER, .document = &document});
  reply(request, document);
}

void Dialogue::read(const std::string& path, std::string_view question) {
  Document document(path, {});
  document.require_text();
  Request request = next_request();
  request.messages.push_back({.role = SHEARS_USER, .document = &document});
  if (!question.empty()) {
    request.question = lead_to_question(question, is_raw_);
    request.steering = {request.question};
    return reply(request, document);
  }
  request.goal = Request::Goal::read_ahead;
  const uint64_t start = tokens_of(statistics_of(conversation_));
  ChatSink sink(conversation_, document);
  scheduler_.run(request, sink);
  sink.erase_progress();
  report_unasked_file(start);
}

void Dialogue::report_unasked_file(uint64_t start) const {
  const shears_statistics now = statistics_of(conversation_);
  const uint64_t held = now.position - now.evicted;
  if (now.evicted == 0 || now.position - start + now.pinned <= held) {
    return note("the file is read; now ask about it");
  }
  warn("the file overflows the cache, which holds %" PRIu64 " of its %" PRIu64
       " tokens, so a summary will be partial. /read FILE QUESTION keeps what a question needs",
       held - std::min(held, now.pinned), now.position - start);
}

void Dialogue::reply(const Request& request, const Document& document) {
  ChatSink sink(conversation_, document);
  const Slot& slot = scheduler_.run(request, sink);
  output_closed_ = !sink.on_text("\n") && !interrupted();
  prompt_speed_ = sink.prompt_speed();
  decode_speed_ = sink.decode_speed();
  warn_if_json_is_cut_off(request, slot);
  if (slot.stop_reason() == reason::kCacheFull || slot.stop_reason() == reason::kEndOfPositions) {
    note("the conversation has no more room (%s); /clear starts again", slot.stop_reason());
  }
  throw_if_interrupted();
}

void Dialogue::pin(std::string_view text) {
  Request request = next_request();
  request.goal = Request::Goal::feed;
  feed(request);
  const shears_error error =
      attempt(shears_pin_text, conversation_, text.data(), text.size(), request.text_flags);
  if (error.code == SHEARS_CANNOT_PIN) {
    throw Failure(std::string(error.message) + "; a new chat with --max-pinned N has more room");
  }
  check(error);
}

void Dialogue::clear() {
  ++version_;
  call(shears_reset, conversation_);
}

void Dialogue::save(const std::string& path) { files_.save(conversation_, path, note_); }

void Dialogue::load(const std::string& path) {
  const StateNote theirs = read_note(path, StateNote::Kind::chat);
  const shears_error error = attempt(shears_load_state, conversation_, path.c_str());
  if (error.code == SHEARS_CANNOT_PIN) {
    throw Failure(path + ": " + error.message +
                  "; it needs a larger cache, which --prompt-cache FILE makes unless -c or a limit "
                  "forbids it");
  }
  check(error, path);
  files_.loaded(conversation_, path);
  note_.script = theirs.script;
  ++version_;
}

void Dialogue::print_statistics() const {
  const shears_statistics now = statistics_of(conversation_);
  Output out;
  out.print("%" PRIu64 " tokens, %" PRIu64 " evicted, %" PRIu64
            " pinned | last turn read at %.0f/s, generated at %.1f/s | memory %s, KV %s\n",
            tokens_of(now), now.evicted, now.pinned, prompt_speed_, decode_speed_,
            SizeText(engine_.resolution.memory_bytes).c_str(),
            SizeText(engine_.plan.kv_bytes).c_str());
  out.flush();
}

}  // namespace shears
