#include "tools/run/prompt.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/model/name_list.h"
#include "tools/cli/failure.h"

namespace shears {

void Prompt::declare(Flags& flags) {
  flags.section("Prompt");
  flags.custom(
      "-p,--prompt", "TEXT",
      "The prompt. With -f it is a question about that document, which steers what is kept of it, "
      "and may be given several times",
      [this](const std::string& value) { texts_.push_back(value); }, /*repeats=*/true);
  flags.text("-f,--file", "FILE", file_,
             "Read the prompt from a file of any length. - is standard input, which is also the "
             "default without -p");
  flags.text("-bf,--binary-file", "FILE", binary_file_, "The same, keeping every byte as it is");
  flags.toggle("--ask-after", ask_after_,
               "Read the document without the questions: faster, but it may lose their answers");
  flags.text("-sys,--system-prompt", "TEXT", system_,
             "The system prompt, which is never evicted (default: the model's own)");
  flags.toggle("-no-cnv,--no-conversation", raw_, "Continue the text, without the chat template");
  flags.custom(
      "--chat-template", "NAME",
      std::string("The chat format, in place of the one that the model's template writes: ") +
          NameList(chat_formats(), &ChatFormat::name).c_str(),
      [this](const std::string& value) {
        const Status known = choose_chat_format("", {.name = value}).status();
        if (!known.ok()) throw UsageError(known.message());
        chat_template_ = value;
      });
  flags.custom("-rea,--reasoning", "on|off",
               "Whether a model that can think before it answers does so (default: on)",
               [this](const std::string& value) {
                 if (value != "on" && value != "off" && value != "auto") {
                   throw UsageError("give on or off");
                 }
                 reasoning_ = value != "off";
               });
  flags.toggle("-sp,--special", special_,
               "Let text such as <|im_end|> in the prompt stand for a control token");
  flags.toggle("-e,--escape", escapes_, "Resolve \\n, \\t and the like in -p, -sys and --stop");
  flags.custom("-cnv,--no-escape,--no-display-prompt", "", "These are the defaults",
               [](const std::string&) {});
}

void Prompt::settle() {
  if (file_ && binary_file_) throw UsageError("give only one of -f and --binary-file");
  if (raw_ && !chat_template_.empty())
    throw UsageError("give only one of -no-cnv and --chat-template");
  if (texts_.size() > 1 && !has_file()) {
    throw UsageError("-p may be given several times only beside -f, as questions about it");
  }
  if (texts_.size() > limits::kQuestions) {
    throw UsageError("-p may be given up to " + std::to_string(limits::kQuestions) + " times");
  }
  for (std::string& text : texts_) {
    if (escapes_) unescape(text);
    require_utf8(text, "-p");
  }
  if (system_ && escapes_) unescape(*system_);
  if (system_) require_utf8(*system_, "-sys");
  if (texts_.size() > 1 && std::ranges::count(texts_, "") > 0) throw UsageError("a -p is empty");
  if (has_file()) std::erase(texts_, "");
}

ScriptText Prompt::script_text() const {
  return {.system = system_,
          .questions = has_file() ? texts_ : std::vector<std::string>(),
          .chat_template = raw_ ? std::string(kRawFormat) : chat_template_,
          .reasoning = reasoning_,
          .controls = controls(),
          .in_passing = !ask_after_};
}

void Prompt::open() {
  if (!has_file() && !texts_.empty()) {
    if (texts_[0].empty()) throw Failure("the prompt is empty");
    return;
  }
  if (!has_file() && isatty(STDIN_FILENO) != 0) {
    throw UsageError("give a prompt with -p, -f or a pipe");
  }
  input_.emplace(binary_file_.value_or(file_.value_or("-")),
                 TextInputOptions{.binary = binary_file_.has_value()});
}

void Prompt::read_document(PromptReader& reader) {
  if (!input_) return reader.add(texts_[0], controls());
  if (!reader.add(*input_, controls())) throw Failure(input_->name() + " is empty");
}

void Prompt::warn_if_input_is_ignored() {
  if (warned_ || input_ || isatty(STDIN_FILENO) != 0) return;
  int waiting_bytes = 0;
  warned_ = ioctl(STDIN_FILENO, FIONREAD, &waiting_bytes) == 0 && waiting_bytes != 0;
  if (warned_) warn("standard input is not read beside -p; add -f - to ask about it");
}

}  // namespace shears
