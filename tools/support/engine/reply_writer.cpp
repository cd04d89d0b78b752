#include "tools/support/engine/reply_writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <utility>

#include "tools/support/files/characters.h"
#include "tools/support/program/console.h"

namespace shears {
namespace {

bool output_and_errors_meet() {
  struct stat out {};
  struct stat err {};
  return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
         out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

}  // namespace

ReplyWriter::ReplyWriter(bool json) : json_(json) {
  // It waits in the buffer, so that a run that fails before its reply prints nothing.
  if (json_) out_.put(R"({"text":")");
}

void ReplyWriter::begin_reply() {
  if (answer_count_ > 0) write("\n\n");
  answers_.at(answer_count_).start = characters_;
}

void ReplyWriter::end_reply(const char* stop_reason, uint64_t tokens) {
  Answer& answer = answers_.at(answer_count_++);
  answer = {answer.start, characters_, stop_reason, tokens};
}

void ReplyWriter::put_answers() {
  out_.put(R"("answers":[)");
  for (size_t i = 0; i < answer_count_; ++i) {
    const auto [start, end, stop_reason, tokens] = answers_[i];
    out_.print(R"(%s{"start":%)" PRIu64 R"(,"end":%)" PRIu64
               R"(,"stop_reason":"%s","generated_tokens":%)" PRIu64 "}",
               i == 0 ? "" : ",", start, end, stop_reason, tokens);
  }
  out_.put("]");
}

void ReplyWriter::make_way_for_errors() {
  if (std::exchange(mid_line_, false) && output_and_errors_meet()) std::fputc('\n', stderr);
}

void ReplyWriter::write(std::string_view text) {
  if (text.empty()) return;
  characters_ += count_characters(text);
  json_ ? out_.put_in_json_string(text) : out_.put_text(text);
  mid_line_ = !json_ && text.back() != '\n';
  out_.flush();
}

void ReplyWriter::finish(const RunSummary& summary) {
  if (json_) {
    out_.put("\",");
    put_answers();
    out_.print(R"(,"stop_reason":"%s","prompt_tokens":%)" PRIu64 R"(,"cached_tokens":%)" PRIu64
               R"(,"generated_tokens":%)" PRIu64 R"(,"evicted":%)" PRIu64
               R"(,"isa":"%s","kernels":"%s","prompt_tps":%.2f,)"
               R"("decode_tps":%.2f,"kv_bytes":%)" PRIu64 R"(,"total_bytes":%)" PRIu64 "}\n",
               summary.stop_reason, summary.prompt_tokens, summary.cached_tokens,
               summary.generated_tokens, summary.evicted, summary.kernels->isa,
               summary.kernels->name, summary.prompt_speed, summary.decode_speed, summary.kv_bytes,
               summary.total_bytes);
    out_.flush();
  }
  make_way_for_errors();
  std::fprintf(stderr,
               "[read %" PRIu64 " tokens at %.0f/s, generated %" PRIu64
               " at %.1f/s, stop: %s | memory %s, KV %s | %" PRIu64 " evicted | %s]\n",
               summary.prompt_tokens, summary.prompt_speed, summary.generated_tokens,
               summary.decode_speed, summary.stop_reason, SizeText(summary.total_bytes).c_str(),
               SizeText(summary.kv_bytes).c_str(), summary.evicted, summary.kernels->name);
}

}  // namespace shears
