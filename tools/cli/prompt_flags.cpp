#include "tools/cli/prompt_flags.h"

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
      "The prompt. With -f it is a question about that document, which steers what is kept of it, "
      "and may be given several times",
      [this](const std::string& value) { texts_.push_back(value); }, /*repeats=*/true);
  flags.text("-f,--file", "FILE", file_,
             "Read the prompt from a file of any length. - is standard input, which is also the "
             "default without -p");
  flags.text("-bf,--binary-file", "FILE", binary_file_,
             "Read the prompt from a file, keeping every byte as it is");
  flags.toggle("--ask-after", ask_after_,
               "Read the document without the questions: faster, but it may lose their answers");
  flags.toggle(
      "--lines", lines_,
      "Apply -p to each line of -f or of standard input, and print a line of JSON for each");
  request.declare_schema(flags);
  flags.toggle("-no-cnv,--no-conversation", raw_, "Continue the text, without the chat template");
  request.declare_turns(flags);
  flags.custom("-cnv,--no-escape,--no-display-prompt", "", "These are the defaults",
               [](const std::string&) {});
}

void PromptFlags::settle() {
  if (file_ && binary_file_) throw UsageError("give only one of -f and --binary-file");
  if (raw_ && !request.turns.chat_template.empty()) {
    throw UsageError("give only one of -no-cnv and --chat-template");
  }
  if (lines_ && (binary_file_ || texts_.size() > 1)) {
    throw UsageError("--lines takes one -p, and no --binary-file");
  }
  if (texts_.size() > 1 && !has_file()) {
    throw UsageError("-p may be given several times only beside -f, as questions about it");
  }
  if (texts_.size() > SHEARS_MAX_QUESTIONS) {
    throw UsageError("-p may be given up to " + std::to_string(SHEARS_MAX_QUESTIONS) + " times");
  }
  for (std::string& text : texts_) {
    if (request.escapes()) unescape(text);
    require_utf8(text, "-p");
  }
  if (texts_.size() > 1 && std::ranges::count(texts_, "") > 0) throw UsageError("a -p is empty");
  if (has_file()) std::erase(texts_, "");

  request.settle();
  if (raw_) request.turns.chat_template = "raw";
}

std::span<const std::string> PromptFlags::questions() const {
  return has_file() && !lines_ ? texts_ : std::span<const std::string>();
}

Needs PromptFlags::needs(const shears_model* model, std::optional<size_t> parallel) const {
  if (lines_) {
    const size_t lines = parallel.value_or(8);
    return {.workload = SHEARS_FOR_LINES,
            .conversations = 1 + lines,
            .buffer_bytes = limits::kLineBytes + 2 * limits::kLineReplyBytes * lines,
            .turns = request.turns};
  }
  Needs needs{.conversations = questions().size() > 1 ? 2U : 1U,
              .turns = request.turns,
              .ask_after = ask_after_};
  for (const std::string& question : questions()) {
    needs.questions.push_back(lead_to_question(question, request.turns.is_raw(model)));
  }
  return needs;
}

Document& PromptFlags::open() {
  if (!has_file() && !texts_.empty()) {
    if (texts_[0].empty()) throw Failure("the prompt is empty");
    return document_.emplace(texts_[0]);
  }
  if (!has_file() && isatty(STDIN_FILENO) != 0) {
    throw UsageError("give a prompt with -p, -f or a pipe");
  }
  return document_.emplace(path(), TextInputOptions{.binary = binary_file_.has_value()});
}

void PromptFlags::warn_if_input_is_ignored() {
  if (warned_ || document_->input() != nullptr || isatty(STDIN_FILENO) != 0) return;
  int waiting_bytes = 0;
  warned_ = ioctl(STDIN_FILENO, FIONREAD, &waiting_bytes) == 0 && waiting_bytes != 0;
  if (warned_) warn("standard input is not read beside -p; add -f - to ask about it");
}

}  // namespace shears
