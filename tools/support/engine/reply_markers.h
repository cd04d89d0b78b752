// The marks around a model's thoughts and tool calls, as text and as its control tokens.
#pragma once

#include <vector>

#include "tools/support/chat/chat_writer.h"
#include "tools/support/engine/api.h"

namespace shears {

struct ReplyMarkers {
  ReplyMarkers(const ChatWriter& writer, shears_engine* engine);

  // Whether the last turn of a prompt leaves a thought open.
  bool is_thought_open(const Script& prompt) const;

  const ThoughtSyntax* thoughts;  // The template's, or else the most common.
  // The control tokens that a reply's parser must see, without and with tools.
  std::vector<shears_token> thought_tokens;
  std::vector<shears_token> call_tokens;
};

}  // namespace shears
