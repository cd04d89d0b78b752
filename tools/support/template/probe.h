// Finds a template's markup by running it on marked messages. With that as data, the library writes
// a chat of any length as a stream, and no message's text can become a control token.
#pragma once

#include <array>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "runtime/include/shears.h"
#include "runtime/text/chat_format.h"
#include "tools/support/template/chat_template.h"
#include "tools/support/template/format_writer.h"

namespace shears {

class ProbedFormat {
 public:
  // Throws a Failure if the template fails, or if no markup around a user's text gives its prompt.
  // A built-in format takes its default system prompt from the model, so only the model's own
  // template can have one.
  ProbedFormat(const ChatTemplate& jinja, bool reasoning, bool is_the_models = true);
  ProbedFormat(const ProbedFormat&) = delete;
  ProbedFormat& operator=(const ProbedFormat&) = delete;

  const ChatFormat& format() const { return format_; }
  // What the template writes otherwise than the format, such as "earlier turns". Usually empty.
  const std::string& difference() const { return difference_; }
  // Names a built-in format if that does as well, and else points to this.
  void choose_in(shears_engine_options& options) const;

 private:
  std::deque<std::string> texts_;
  ChatFormat format_;
  std::string difference_;
  bool turns_reasoning_off_ = false;
  std::array<shears_turn_markup, 5> turns_{};
  shears_chat_format data_{};
};

// What the library writes in that format for a chat, up to the start of the model's reply. Each
// message comes in pieces of `piece` bytes.
std::string streamed_chat(const ChatFormat& format, const ChatTemplate& jinja,
                          std::span<const SpokenTurn> chat, size_t piece = SIZE_MAX);

// The format that the library takes a template for by its looks, or null.
const char* lookalike_format(std::string_view source);

}  // namespace shears
