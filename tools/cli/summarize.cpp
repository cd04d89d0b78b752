// shears run --summarize: summarizes a text of any length part by part, so that nothing is evicted.
// Once there are too many summaries to print, those are summarized in turn.
#include <algorithm>
#include <cinttypes>
#include <deque>

#include "tools/cli/reply_writer.h"
#include "tools/cli/run.h"
#include "tools/support/files/characters.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// A small model gives a longer part's later subjects no word.
constexpr size_t kPartTokens = 512;
constexpr size_t kMinPartTokens = 64;
constexpr size_t kSummaryTokens = 96;
constexpr size_t kPrintedSummaries = 24;
constexpr size_t kBytesInToken = 5;

// Where to cut a text that goes on: at the best kind of break that its second half has.
size_t size_up_to_break(std::string_view text) {
  for (const std::string_view gap : {"\n\n", ". ", ".\n", "。", "\n", " "}) {
    const size_t at = text.rfind(gap);
    if (at != std::string_view::npos && at >= text.size() / 2) return at + gap.size();
  }
  return valid_utf8_size(text);
}

class Summarizer final : Sink {
 public:
  Summarizer(RunFlags& given, const EngineHandle& engine, bool is_raw)
      : given_(given), engine_(engine), scheduler_(engine.get()) {
    const std::string how = given.prompt.instruction();
    instruction_ = "\n\nSummarize the text above" +
                   (how.empty() ? " in one or two sentences." : ". " + how) +
                   (is_raw ? "\nSummary:" : "");
    const size_t beside =
        engine.resolution.system_tokens + tokens_in(instruction_) + kSummaryTokens;
    const size_t room = engine.plan.lossless_tokens - std::min(engine.plan.lossless_tokens, beside);
    part_tokens_ = std::clamp(room, kMinPartTokens, kPartTokens);
  }

  void read(TextInput& input) {
    input_ = &input;
    std::string text;
    for (bool has_ended = false; !has_ended || !text.empty();) {
      while (!has_ended && text.size() <= part_tokens_ * kBytesInToken) {
        const std::string_view piece = input.read();
        text += piece;
        has_ended = piece.empty();
      }
      const std::string_view part = first_part(text);
      if (!trimmed(part).empty()) add(0, summary_of(trimmed(part)));
      text.erase(0, part.size());
    }
    input_ = nullptr;
  }

  // The summaries, in the text's order, each of about as much of it.
  const std::deque<std::string>& finish() {
    progress_.erase();
    for (size_t level = 0; level + 1 < levels_.size(); ++level) {
      while (!levels_[level].empty()) merge_oldest(level);
    }
    progress_.erase();
    return levels_.back();
  }

  uint64_t parts() const { return parts_; }
  // Whether -n ended any paragraph.
  bool is_cut_off() const { return is_cut_off_; }
  uint64_t generated_tokens() const { return generated_tokens_; }

 private:
  size_t tokens_in(std::string_view text) const {
    size_t count = 0;
    call(shears_tokenize, engine_.get(), text.data(), text.size(), 0U, nullptr, size_t{0}, &count);
    return count;
  }

  std::string_view first_part(std::string_view text) const {
    for (size_t max = part_tokens_ * kBytesInToken;;) {
      const std::string_view part =
          text.substr(0, text.size() <= max ? text.size() : size_up_to_break(text.substr(0, max)));
      const size_t tokens = tokens_in(part);
      if (tokens <= part_tokens_) return part;
      max = std::min(part.size() - 1, part.size() * part_tokens_ / tokens);
    }
  }

  void add(size_t level, std::string summary) {
    if (summary.empty()) return;
    if (level == levels_.size()) levels_.emplace_back();
    levels_[level].push_back(std::move(summary));
    if (levels_[level].size() > kPrintedSummaries) merge_oldest(level);
  }

  // It takes at least two, so that each level has fewer than the one below.
  void merge_oldest(size_t level) {
    std::deque<std::string>& summaries = levels_[level];
    std::string text;
    size_t taken = 0;
    for (; !summaries.empty(); summaries.pop_front(), ++taken) {
      if (taken >= 2 && tokens_in(text + summaries.front()) > part_tokens_) break;
      text += (taken == 0 ? "" : "\n\n") + summaries.front();
    }
    add(level + 1, taken == 1 ? text : summary_of(text));
  }

  // One that was cut off ends with its last whole sentence.
  std::string summary_of(std::string_view text) {
    ++parts_;
    Request request = request_about(given_, engine_, text);
    request.instruction = instruction_;
    if (request.sampling.max_tokens == UINT64_MAX) request.sampling.max_tokens = kSummaryTokens;
    reply_.clear();
    const Slot& slot = scheduler_.run(request, *this);
    throw_if_interrupted();
    generated_tokens_ += slot.generated_tokens();
    is_cut_off_ |= slot.stop_reason() == reason::kLength &&
                   slot.generated_tokens() == given_.prompt.request.defaults().sampling.max_tokens;
    const size_t stop = reply_.rfind(". ");
    if (slot.stop_reason() == reason::kLength && stop != std::string::npos &&
        reply_.back() != '.') {
      reply_.resize(stop + 1);
    }
    return std::string(trimmed(reply_));
  }

  void on_chunk_read() override {
    progress_.show(input_ == nullptr ? 0 : input_->bytes_read(),
                   input_ == nullptr ? 0 : input_->total_bytes(), "summarizing part %" PRIu64,
                   parts_);
  }
  bool on_text(std::string_view text) override {
    reply_ += text;
    return true;
  }

  RunFlags& given_;
  const EngineHandle& engine_;
  Scheduler scheduler_;
  std::string instruction_;
  size_t part_tokens_;
  std::deque<std::deque<std::string>> levels_{1};  // Each summarizes the one before it.
  const TextInput* input_ = nullptr;
  Progress progress_;
  std::string reply_;
  uint64_t parts_ = 0;
  uint64_t generated_tokens_ = 0;
  bool is_cut_off_ = false;
};

}  // namespace

void run_summarizing(RunFlags& given) {
  std::deque<TextInput> inputs;
  for (const std::string& path : given.prompt.paths()) inputs.emplace_back(path);
  const ModelHandle model = given.engine.open_model();
  given.prompt.request.adopt_sampling_of(model.get());
  const Needs needs = given.prompt.needs(model.get(), {});
  const EngineHandle engine = given.engine.create_engine(model.get(), needs);
  ReplyWriter writer(engine, nullptr, given);
  Summarizer summarizer(given, engine, needs.turns.is_raw(model.get()));

  const char* stop_reason = reason::kInterrupted;
  try {
    for (TextInput& input : inputs) summarizer.read(input);
    if (summarizer.parts() == 0) throw Failure("there is no text to summarize");
    for (const char* gap = ""; const std::string& summary : summarizer.finish()) {
      writer.on_text(std::exchange(gap, "\n\n"));
      writer.on_text(summary);
    }
    stop_reason = summarizer.is_cut_off() ? reason::kLength : reason::kEos;
  } catch (const Interrupted&) {
    note("interrupted in part %" PRIu64 ", so there is no summary", summarizer.parts());
  }
  writer.end_answer({stop_reason, summarizer.generated_tokens()});
  writer.make_way_for_errors();
  writer.finish(stop_reason);
  throw_if_interrupted();
}

}  // namespace shears
