#include "tools/cli/dialogue.h"

#include <cinttypes>

#include "tools/support/engine/progress_sink.h"
#include "tools/support/engine/transcript.h"
#include "tools/support/files/characters.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/limits.h"
#include "tools/support/program/output.h"

namespace shears {
namespace {

uint64_t tokens_of(const shears_statistics& now) { return now.position + now.waiting_tokens; }

class ChatSink final : public ProgressSink {
 public:
  // `document` may be null.
  ChatSink(const Slot& slot, const Document* document)
      : ProgressSink(slot.conversation(), document), slot_(slot), document_(document) {}

  void on_prompt_read() override {
    erase_progress();
    if (slot_.recalled_tokens() == 0) return;
    note("recalled %" PRIu64 " tokens from the history; /recalled shows them",
         slot_.recalled_tokens());
  }
  bool on_text(std::string_view text) override {
    out.put_text(text);
    out.flush();
    return !out.closed();
  }
  void on_failure() override {
    if (document_ != nullptr && document_->has_files() && !document_->has_ended()) {
      note(
          "only the start of the file was read, and that part stays in the chat until /undo or "
          "/clear");
    }
    try {
      throw;
    } catch (const ApiError& error) {
      if (error.code != SHEARS_NOT_FINITE) throw;
      throw Failure(error.what() + std::string("\nUse /clear or /load to continue."));
    }
  }

  Output out;

 private:
  const Slot& slot_;
  const Document* document_;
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
  // After /undo the last turn is closed, which must not change the seed.
  uint64_t end = now.position;
  for (shears_history_token last{}; end > std::max(now.history_start, now.pinned); --end) {
    call(shears_get_history, conversation_, end - 1, &last, size_t{1});
    if (last.part != SHEARS_PART_MARKUP || last.is_late_pin != 0) break;
  }
  request.sampling.options.seed += end - std::min(end, now.pinned);
  return request;
}

void Dialogue::say(std::string_view message) {
  Document document(message);
  Request request = next_request();
  request.messages.push_back({.role = SHEARS_USER, .document = &document});
  reply(request, &document);
}

void Dialogue::read(std::span<const std::string> paths, std::string_view question) {
  Document document(paths, {});
  document.require_text();
  Request request = next_request();
  request.messages.push_back({.role = SHEARS_USER, .document = &document});
  const uint64_t start = tokens_of(statistics_of(conversation_));
  if (!question.empty()) {
    request.question = lead_to_question(question, is_raw_);
    request.steering = {request.question};
    reply(request, &document);
    warn_if_overflowed(start);
    return;
  }
  request.goal = Request::Goal::read_ahead;
  ChatSink sink(scheduler_.slots()[0], &document);
  scheduler_.run(request, sink);
  sink.erase_progress();
  if (!warn_if_overflowed(start)) {
    note(paths.size() == 1 ? "the file is read; now ask about it"
                           : "the files are read; now ask about them");
  }
}

bool Dialogue::warn_if_overflowed(uint64_t start) const {
  const shears_statistics now = statistics_of(conversation_);
  const uint64_t held = now.position - now.evicted;
  if (now.evicted == 0 || now.position - start + now.pinned <= held) return false;
  const bool recalls =
      engine_.plan.history_bytes > 0 && (engine_.options.flags & SHEARS_NO_RECALL) == 0;
  const char* advice =
      !recalls ? "Use /read FILE QUESTION to keep the parts that a question needs"
      : now.history_start > start
          ? "A question recalls the passages that share words with it, but only from the end of "
            "the file; shears run --skim searches all of it"
          : "A question recalls the passages that share words with it, from the whole file";
  warn("the file overflows the cache, which holds %" PRIu64 " of its %" PRIu64
       " tokens, so a summary will be partial; shears run --summarize covers the whole file. %s",
       held - std::min(held, now.pinned), now.position - start, advice);
  return true;
}

void Dialogue::reply(const Request& request, const Document* document) {
  ChatSink sink(scheduler_.slots()[0], document);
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
  pin_now(text);
}

void Dialogue::pin_now(std::string_view text) {
  const shears_error error =
      attempt(shears_pin_text, conversation_, text.data(), text.size(), flags_.turns.text_flags);
  if (error.code == SHEARS_CANNOT_PIN) {
    throw Failure(std::string(error.message) + "; a chat with a larger -c has more room");
  }
  check(error);
}

void Dialogue::require_history() const {
  if (engine_.plan.history_bytes == 0) throw Failure("this chat keeps no history; see --history");
}

std::optional<uint64_t> Dialogue::last_turn(int role, uint64_t before) const {
  require_history();
  uint64_t position = 0;
  const shears_error error = attempt(shears_find_turn, conversation_, role, before, &position);
  return error.code == SHEARS_OK ? std::optional(position) : std::nullopt;
}

void Dialogue::rewind(uint64_t position, const std::function<void()>& go_on) {
  std::vector<std::string> pins;
  for_each_past_turn(engine_, position, limits::kLineBytes, [&](const PastTurn& turn) {
    if (turn.is_late_pin) pins.push_back(turn.text);
  });
  check(attempt(shears_rewind, conversation_, position), "the chat cannot go back so far");
  ++version_;
  const auto pin_again = [&] {
    for (const std::string& text : std::exchange(pins, {})) pin_now(text);
  };
  try {
    go_on();
  } catch (...) {
    pin_again();
    throw;
  }
  pin_again();
}

void Dialogue::retry() {
  const std::optional<uint64_t> start = last_turn(SHEARS_ASSISTANT);
  if (!start || start < last_turn(SHEARS_USER)) throw Failure("the chat does not end with a reply");
  rewind(*start, [&] {
    Request request = next_request();
    request.instruction.clear();
    request.sampling.options.seed += ++retries_;
    reply(request, nullptr);
  });
}

void Dialogue::undo() {
  const std::optional<uint64_t> start = last_turn(SHEARS_USER);
  if (!start) throw Failure("the history has no message to take back");
  rewind(*start, [&] { feed({.goal = Request::Goal::read_ahead}); });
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
                  "; start the chat with --prompt-cache FILE, which enlarges the KV cache to fit "
                  "unless -c, --kv-memory or --memory limits it");
  }
  if (error.code == SHEARS_OTHER_OPTIONS) {
    throw Failure(path + ": " + error.message +
                  ". Start the chat with the flags that it was saved with; a built-in format needs "
                  "--chat-template NAME");
  }
  check(error, path);
  files_.loaded(conversation_, path);
  note_.script = theirs.script;
  note_.document = theirs.document;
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

void Dialogue::print_history(size_t turns) const {
  constexpr size_t kShownBytes = 2000;
  constexpr const char* kRoles[] = {"text", "system", "user", "assistant"};
  std::optional<uint64_t> first = UINT64_MAX;
  for (size_t i = 0; i < turns && first; ++i) first = last_turn(SHEARS_USER, *first);
  const uint64_t start = statistics_of(conversation_).history_start;
  if (!first && start > 0) note("the first %" PRIu64 " tokens are no longer in the history", start);
  Output out;
  for_each_past_turn(engine_, first.value_or(0), kShownBytes, [&](const PastTurn& turn) {
    if (trimmed(turn.text).empty()) return;
    out.print("%s: ", turn.is_late_pin ? "pinned" : kRoles[turn.role]);
    out.put_text(trimmed(turn.text));
    if (turn.left_out_tokens > 0) out.print(" [and %" PRIu64 " more tokens]", turn.left_out_tokens);
    out.put("\n");
  });
  out.flush();
}

void Dialogue::print_recalled() const {
  std::string recalled;
  for_each_past_turn(engine_, last_turn(SHEARS_USER).value_or(UINT64_MAX), 0,
                     [&](const PastTurn& turn) { recalled += turn.recalled; });
  if (recalled.empty()) return note("nothing was recalled for the last message");
  Output out;
  out.put_text(recalled + "\n");
  out.flush();
}

}  // namespace shears
