#include "tools/cli/reply_writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cinttypes>

#include "tools/support/files/characters.h"

namespace shears {
namespace {

bool output_and_errors_meet() {
  struct stat out {};
  struct stat err {};
  return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
         out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

}  // namespace

ReplyWriter::ReplyWriter(const EngineHandle& engine, const Document* document,
                         const RunFlags& given)
    : ProgressSink(engine.conversation(), document),
      engine_(engine),
      json_(given.json),
      logprobs_(engine.get(), given.prompt.request.defaults().sampling,
                std::max<size_t>(given.prompt.questions().size(), 1)) {
  // It waits in the buffer, so that a run that fails before its reply prints nothing.
  if (json_) out_.put(R"({"text":")");
}

void ReplyWriter::on_prompt_read() {
  erase_progress();
  if (answer_count_ == 0) warn_if_mostly_evicted();
  if (answer_count_ > 0) on_text("\n\n");
  answer_start_ = characters_;
}

bool ReplyWriter::on_text(std::string_view text) {
  if (text.empty()) return !closed();
  characters_ += count_characters(text);
  json_ ? out_.put_in_json_string(text) : out_.put_text(text);
  mid_line_ = !json_ && text.back() != '\n';
  out_.flush();
  return !closed();
}

void ReplyWriter::end_answer(const Answer& answer) {
  Answer& own = answers_.at(answer_count_++) = answer;
  own.start = answer_start_;
  own.end = characters_;
}

void ReplyWriter::make_way_for_errors() {
  if (std::exchange(mid_line_, false) && output_and_errors_meet()) std::fputc('\n', stderr);
}

void ReplyWriter::finish(const char* stop_reason, uint64_t cached_tokens) {
  const shears_statistics now = statistics_of(engine_.conversation());
  const uint64_t evicted = now.evicted;
  const uint64_t kv_bytes = engine_.plan.kv_bytes;
  const uint64_t total_bytes = engine_.resolution.memory_bytes;
  const char* kernels = shears_engine_kernels(engine_.get());
  uint64_t generated = 0;
  uint64_t recalled = 0;
  for (const Answer& answer : answers_) {
    generated += answer.tokens;
    recalled += answer.recalled_tokens;
  }
  if (json_) {
    put_answers();
    logprobs_.print(out_);
    out_.print(R"(,"drafted_tokens":%)" PRIu64 R"(,"accepted_tokens":%)" PRIu64, now.drafted_tokens,
               now.accepted_tokens);
    out_.print(R"(,"stop_reason":"%s","prompt_tokens":%)" PRIu64 R"(,"cached_tokens":%)" PRIu64
               R"(,"recalled_tokens":%)" PRIu64 R"(,"generated_tokens":%)" PRIu64
               R"(,"evicted":%)" PRIu64 R"(,"isa":"%s","kernels":"%s","prompt_tps":%.2f,)"
               R"("decode_tps":%.2f,"kv_bytes":%)" PRIu64 R"(,"total_bytes":%)" PRIu64 "}\n",
               stop_reason, prompt_tokens(), cached_tokens, recalled, generated, evicted,
               shears_engine_isa(engine_.get()), kernels, prompt_speed(), decode_speed(), kv_bytes,
               total_bytes);
    out_.flush();
  }
  std::fprintf(stderr, "[read %" PRIu64 " tokens at %.0f/s", prompt_tokens(), prompt_speed());
  if (recalled > 0) std::fprintf(stderr, ", recalled %" PRIu64, recalled);
  std::fprintf(stderr,
               ", generated %" PRIu64 " at %.1f/s, stop: %s | memory %s, KV %s | %" PRIu64
               " evicted | %s]\n",
               generated, decode_speed(), stop_reason, SizeText(total_bytes).c_str(),
               SizeText(kv_bytes).c_str(), evicted, kernels);
}

void ReplyWriter::warn_if_mostly_evicted() const {
  const shears_statistics now = statistics_of(engine_.conversation());
  if (now.evicted <= now.position / 2) return;
  const bool finds_facts = now.recalled_tokens > 0 || !engine_.has_note(SHEARS_NOTE_UNSTEERED);
  warn("most of the prompt was dropped from the cache, which holds %" PRIu64 " of its %" PRIu64
       " tokens. %s will be partial. --summarize covers all of it, --skim answers a question much "
       "faster, and a larger -c keeps more",
       now.position - now.evicted, now.position,
       finds_facts ? "A fact that the question names can still be found, but a summary"
                   : "A summary or an answer about it");
}

void ReplyWriter::put_answers() {
  out_.put(R"(","answers":[)");
  for (size_t i = 0; i < answer_count_; ++i) {
    const Answer& answer = answers_[i];
    out_.print(R"(%s{"start":%)" PRIu64 R"(,"end":%)" PRIu64
               R"(,"stop_reason":"%s","generated_tokens":%)" PRIu64,
               i == 0 ? "" : ",", answer.start, answer.end, answer.stop_reason, answer.tokens);
    for (const Source& source : answer.sources) {
      if (source.file == nullptr) break;
      out_.put(&source == answer.sources.data() ? R"(,"sources":[{"file":")" : R"(,{"file":")");
      out_.put_in_json_string(source.file);
      out_.print(R"(","line":%)" PRIu64 "}", source.line);
    }
    out_.put(answer.sources[0].file == nullptr ? "}" : "]}");
  }
  out_.put("]");
}

}  // namespace shears
