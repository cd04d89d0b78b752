// The user's messages, from a terminal or a pipe.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "tools/support/program/failure.h"

namespace shears {

// Called about this often while the user is awaited. It throws nothing.
inline constexpr int kIdleMilliseconds = 1000;
using WhileIdle = std::function<void()>;

struct InputLine {
  std::string text;
  bool goes_on = false;   // Whether more of one paste follows.
  std::string problem{};  // Why it cannot be read, if so.
};

// It throws Interrupted on a signal.
class LineSource {
 public:
  virtual ~LineSource() = default;
  // None at the end of the input. `prompt` is shown only on a terminal.
  virtual std::optional<InputLine> read(const char* prompt) = 0;
  virtual void remember(const std::string& /*message*/) {}
};

// Editing and history, from libedit, in builds that have it. Null if that cannot be loaded.
std::unique_ptr<LineSource> open_line_editor(const WhileIdle& while_idle);

// The input itself has failed, so no later message can come.
struct InputFailure : Failure {
  using Failure::Failure;
};

struct TypedMessage {
  std::string text;
  bool is_quoted = false;  // If so it is never a command.
};

// A message is one line, a paste, or the lines between two of three quotation marks. On a terminal,
// a backslash at the end of a line also makes it go on.
class MessageInput {
 public:
  explicit MessageInput(const WhileIdle& while_idle);

  // None at the end of the input. One that cannot be read is passed over whole, with a Failure.
  std::optional<TypedMessage> next();
  bool on_terminal() const { return on_terminal_; }

 private:
  std::optional<InputLine> read_line(const char* prompt);

  bool on_terminal_;
  std::unique_ptr<LineSource> source_;
};

}  // namespace shears
