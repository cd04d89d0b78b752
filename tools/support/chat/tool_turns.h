// The parts of a chat with tools that only its template can write, for a program that keeps no
// transcript. The library writes all other turns as they come.
#pragma once

#include <span>
#include <string>

#include "tools/support/chat/chat_writer.h"

namespace shears {

// In both, `chat` has the tools and at most a system message. Each throws a Failure.

// All that comes before the text of the user's first message.
Script write_tool_opening(const ChatWriter& writer, ChatRequest chat);

// All that follows the last of the model's calls: the end of its turn, one result for each call,
// and the start of its next reply.
Script write_tool_results(const ChatWriter& writer, ChatRequest chat,
                          std::span<const ToolCall> calls, std::span<const std::string> results);

}  // namespace shears
