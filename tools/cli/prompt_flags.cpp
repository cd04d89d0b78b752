#include "tools/cli/prompt_flags.h"

#include "tools/cli/logprob_list.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "tools/support/program/console.h"
#include "tools/support/program/limits.h"

namespace shears {

void PromptFlags::declare(Flags& flags) {
  flags.section("Prompt");
  flags.custom(
      "-p,--prompt", "TEXT",
      "The prompt. With -f, it is a question about that document, and the KV cache keeps the "
      "tokens that the question attends to. It may then be repeated to ask several questions",
      [this](const std::string& value) { texts_.push_back(value); }, /*repeats=*/true);
  flags.custom(
      "-f,--file", "FILE",
      "Read the prompt from a file of any length. This flag may be repeated. The name - means "
      "standard input, which is also read if neither -p nor -f is given",
      [this](const std::string& value) { paths_.push_back(value); }, /*repeats=*/true);
  flags.text("-bf,--binary-file", "FILE", binary_file_,
             "Read the prompt from a file, keeping every byte unchanged");
  flags.toggle("--ask-after", ask_after_,
               "Prefill the document of -f without using the questions of -p to choose what the KV "
               "cache keeps. This is faster, but an evicted answer can then be found only by the "
               "word search of --recall");
  flags.toggle("--skim", skims_,
               "Search the files of -f for the words of each question, and prefill only the "
               "passages that match. This takes seconds for a whole book");
  flags.toggle("--summarize", summarizes_,
               "Summarize the files of -f part by part, whatever their length. -p may give "
               "instructions for the summary");
  flags.toggle("--lines", lines_,
               "Apply the prompt of -p to each line of -f or of standard input, and print one line "
               "of JSON for each");
  request.declare_schema(flags);
  flags.toggle("-no-cnv,--no-conversation", raw_,
               "Continue the prompt as raw text, without applying the chat template");
  request.declare_turns(flags);
  flags.custom("-cnv,--no-escape,--no-display-prompt", "",
               "Accepted for compatibility with llama.cpp. They have no effect, since Shears "
               "behaves this way by default",
               [](const std::string&) {});
}

void PromptFlags::check_way() const {
  if (int{lines_} + int{skims_} + int{summarizes_} > 1) {
    throw UsageError("give only one of --lines, --skim and --summarize");
  }
  if (lines_ && (binary_file_ || texts_.size() > 1 || paths_.size() > 1)) {
    throw UsageError("--lines takes one -p and one -f, and no --binary-file");
  }
  if (summarizes_ && (binary_file_ || texts_.size() > 1 || request.defaults().schema)) {
    throw UsageError("--summarize takes one -p, and no --binary-file or schema");
  }
  if (skims_ && (binary_file_ || texts_.empty())) {
    throw UsageError("--skim needs a question in -p, and takes no --binary-file");
  }
  if (std::ranges::count(paths_, "-") > 1) throw UsageError("standard input can be read only once");
}

void PromptFlags::settle() {
  if (!paths_.empty() && binary_file_) throw UsageError("give only one of -f and --binary-file");
  has_file_ = !paths_.empty() || binary_file_ || skims_ || summarizes_;
  if ((skims_ || summarizes_) && paths_.empty() && isatty(STDIN_FILENO) != 0) {
    throw UsageError("give the text with -f or a pipe");
  }
  if (paths_.empty()) paths_ = {binary_file_.value_or("-")};
  if (raw_ && !(request.turns.chat_template.empty() && request.turns.template_path.empty())) {
    throw UsageError("give only one of -no-cnv and --chat-template");
  }
  if (texts_.size() > 1 && !has_file_ && !lines_) {
    throw UsageError(
        "-p may be given several times only with -f, to ask several questions about the file");
  }
  if (texts_.size() > SHEARS_MAX_QUESTIONS) {
    throw UsageError("-p may be given up to " + std::to_string(SHEARS_MAX_QUESTIONS) + " times");
  }
  for (std::string& text : texts_) {
    if (request.escapes()) unescape(text);
    require_utf8(text, "-p");
  }
  if (texts_.size() > 1 && std::ranges::count(texts_, "") > 0)
    throw UsageError("one of the questions given with -p is empty");
  if (has_file_) std::erase(texts_, "");

  request.settle();
  check_way();
  if (raw_) request.turns.chat_template = "raw";
}

std::span<const std::string> PromptFlags::questions() const {
  return has_file_ && !lines_ && !summarizes_ ? texts_ : std::span<const std::string>();
}

Needs PromptFlags::needs(const shears_model* model, std::optional<size_t> parallel) const {
  const uint64_t logprob_bytes = LogprobList::bytes_for(request.defaults().sampling);
  if (lines_) {
    const size_t lines = parallel.value_or(8);
    return {
        .workload = SHEARS_FOR_LINES,
        .conversations = 1 + lines,
        .buffer_bytes = limits::kLineBytes + (2 * limits::kLineReplyBytes + logprob_bytes) * lines,
        .turns = request.turns};
  }
  Needs needs{.conversations = questions().size() > 1 && !skims_ ? 2U : 1U,
              .buffer_bytes = logprob_bytes * std::max<size_t>(questions().size(), 1),
              .turns = request.turns,
              .ask_after = ask_after_ || skims_,
              .recalls = !summarizes_};
  for (const std::string& question : questions()) {
    needs.questions.push_back(lead_to_question(question, request.turns.is_raw(model)));
  }
  return needs;
}

Document& PromptFlags::open() {
  if (!has_file_ && !texts_.empty()) {
    if (texts_[0].empty()) throw Failure("the prompt is empty");
    return document_.emplace(texts_[0]);
  }
  if (!has_file_ && isatty(STDIN_FILENO) != 0) {
    throw UsageError("give a prompt with -p, -f or a pipe");
  }
  return document_.emplace(paths_, TextInputOptions{.binary = binary_file_.has_value()});
}

void PromptFlags::warn_if_input_is_ignored() {
  if (warned_ || document_->has_files() || isatty(STDIN_FILENO) != 0) return;
  int waiting_bytes = 0;
  warned_ = ioctl(STDIN_FILENO, FIONREAD, &waiting_bytes) == 0 && waiting_bytes != 0;
  if (warned_) warn("standard input is not read when -p is given; add -f - to ask about it");
}

}  // namespace shears
