// Takes a reply apart as it comes, into its thought, its text and its tool calls.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/support/chat/reply_form.h"

namespace shears {

struct ToolCall {
  size_t index = 0;  // Among those of its reply.
  std::string id{};  // These two are empty in a piece that goes on with a call.
  std::string name{};
  std::string arguments{};  // As JSON.
  bool is_whole = false;
};

// For a call that came without one. Some templates need an id of nine letters and digits.
inline std::string call_id_for(size_t index) { return "call" + std::to_string(10000 + index); }

// A reply, or a piece of one.
struct Reply {
  bool empty() const { return reasoning.empty() && content.empty() && calls.empty(); }
  size_t size() const;  // In bytes.
  void append(const Reply& piece);

  std::string reasoning{};
  std::string content{};
  std::vector<ToolCall> calls{};
};

// Any text is safe to give, and the pieces add up to the same reply wherever it was cut. If the
// form's automaton takes the text, every whole call fits its tool's schema.
class ReplyParser {
 public:
  // `form` must outlive it.
  explicit ReplyParser(const ReplyForm& form);

  // Takes whole UTF-8 characters, and gives what is now settled. Nothing comes after the `last`.
  Reply push(std::string_view text, bool last = false);
  // Whether a call has begun and is not whole. It may have no name yet.
  bool is_within_call() const;

 private:
  enum class Phase : uint8_t { start, thought, answer, text, calls };

  // Each takes what it can off `rest_`, and returns whether there may be more to take.
  bool read_start(bool last);
  bool read_thought(bool last, Reply& piece);
  bool read_answer(bool last);
  bool read_text(bool last, Reply& piece);
  bool read_call(Reply& piece);
  bool read_until(std::string_view marker, bool last, std::string& out);

  const ReplyForm& form_;
  Phase phase_;
  std::string rest_;
  bool drops_spaces_;  // At the start of a thought, and of what follows one.
  size_t calls_ = 0;   // That have ended.
  ToolCall given_;     // What has been given of the next.
};

}  // namespace shears
