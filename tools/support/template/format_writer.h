// Writes a chat as text, in the way that the library streams it in a chat format.
#pragma once

#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/system/pages.h"
#include "runtime/text/turns.h"
#include "tools/support/template/value.h"

namespace shears {

struct SpokenTurn {
  Speaker speaker;
  std::string text;
  std::vector<jinja::Span> spans{};  // If it has any, the rest of its text is markup.
};

class FormatWriter {
 public:
  // `source` is the model's template. It and the two spellings must outlive this.
  FormatWriter(const ChatFormat& format, std::string_view source, std::string_view bos,
               std::string_view eos, std::time_t now);

  const ChatFormat& format() const { return *chat_->format(); }
  // A piece of the format's markup, with any {name} filled in.
  std::string filled(std::string_view markup) const;
  // Each message comes in pieces of `piece` bytes.
  jinja::StringBuilder write(std::span<const SpokenTurn> chat, bool opens_reply,
                             size_t piece = SIZE_MAX) const;

 private:
  std::string_view bos_;
  std::optional<Block> block_;
  std::optional<Chat> chat_;
};

}  // namespace shears
