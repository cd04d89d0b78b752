#include "tools/cli/message_input.h"

#include <unistd.h>

#include <cstdio>

#include "tools/support/files/line_input.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

constexpr std::string_view kQuotes = R"(""")";

class PlainLines final : public LineSource {
 public:
  PlainLines(WhileIdle while_idle, bool on_terminal)
      : while_idle_(std::move(while_idle)), on_terminal_(on_terminal) {}

  std::optional<InputLine> read(const char* prompt) override {
    if (on_terminal_) std::fputs(prompt, stderr);
    std::optional<Line> line;
    while (!(line = input_.next(kIdleMilliseconds)) && !input_.ended()) while_idle_();
    if (!line) return std::nullopt;
    return InputLine{std::string(line->text), on_terminal_ && input_.has_more_at_once(),
                     std::string(line->problem)};
  }

 private:
  WhileIdle while_idle_;
  bool on_terminal_;
  LineInput input_{"-"};
};

bool remove_suffix(std::string& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.resize(text.size() - suffix.size());
  return true;
}

}  // namespace

MessageInput::MessageInput(const WhileIdle& while_idle) : on_terminal_(isatty(STDIN_FILENO) != 0) {
#ifdef SHEARS_LIBEDIT
  if (on_terminal_ && isatty(STDERR_FILENO) != 0) source_ = open_line_editor(while_idle);
#endif
  if (!source_) source_ = std::make_unique<PlainLines>(while_idle, on_terminal_);
}

std::optional<InputLine> MessageInput::read_line(const char* prompt) {
  try {
    std::optional<InputLine> line = source_->read(prompt);
    if (!line && on_terminal_) std::fputc('\n', stderr);
    return line;
  } catch (const Failure& failure) {
    throw InputFailure(failure.what());
  }
}

std::optional<TypedMessage> MessageInput::next() {
  std::optional<InputLine> line = read_line("> ");
  if (!line) return std::nullopt;
  TypedMessage message{.text = {}, .is_quoted = !line->goes_on && line->text.starts_with(kQuotes)};
  if (message.is_quoted) line->text.erase(0, kQuotes.size());
  std::string problem;
  for (; line; line = read_line(". ")) {
    const bool goes_on =
        line->goes_on || (message.is_quoted ? !remove_suffix(line->text, kQuotes)
                                            : on_terminal_ && remove_suffix(line->text, "\\"));
    if (problem.empty()) problem = line->problem;
    if (message.text.size() + line->text.size() > limits::kLineBytes) {
      problem = "the message is longer than 1 MiB; /read takes a file of any length";
    }
    if (problem.empty()) message.text += (message.text.empty() ? "" : "\n") + line->text;
    if (!goes_on) break;
  }
  if (!problem.empty()) throw Failure(problem);
  remove_suffix(message.text, "\n");
  source_->remember(message.text);
  return message;
}

}  // namespace shears
