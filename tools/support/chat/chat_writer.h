// Turns a whole chat, with its tools, into the script of its prompt. It runs the model's template
// where it can, and else writes the chat format. No text of a request becomes a control token.
#pragma once

#include <array>
#include <deque>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tools/support/chat/reply_parser.h"
#include "tools/support/chat/script.h"
#include "tools/support/chat/turn_cutter.h"
#include "tools/support/template/probe.h"

namespace shears {

struct ChatMessage {
  ChatRole role;
  std::string content{};
  std::string reasoning{};
  std::vector<ToolCall> calls{};
  std::string call_id{};  // These two say what a tool's result is of.
  std::string tool{};
};

struct ChatRequest {
  std::vector<ChatMessage> messages{};                // There is at least one.
  const nlohmann::ordered_json* tools = nullptr;      // An array, as OpenAI's API has it.
  const nlohmann::ordered_json* variables = nullptr;  // An object, for the template.
  bool thinks = true;
  bool opens_reply = true;
  std::string prefill{};  // The start of the reply.
  // These two end the user's last message, and questions steer up to there.
  std::string instruction{};
  std::string question{};
  bool steers = false;
};

// It is immutable, so any threads may share it.
class ChatWriter {
 public:
  struct Source {
    std::string jinja;
    std::string bos;
    std::string eos;
    bool adds_bos = false;   // Whether the model starts every text with one.
    std::string built_in{};  // If it names a format, the template is not run.
    bool is_the_models = true;
    unsigned text_flags = 0;  // For messages.
  };

  // Throws a Failure if the template cannot be used.
  explicit ChatWriter(Source source);
  ChatWriter(const ChatWriter&) = delete;
  ChatWriter& operator=(const ChatWriter&) = delete;

  // Throws a Failure if the template cannot write it, and the format cannot either.
  Script write(ChatRequest chat) const;
  // The assistant's turn, as the request that follows this reply will have it.
  Script write_reply(const Reply& reply, bool thinks) const;

  const CallSyntax& call_syntax() const { return *calls_; }
  // False if tools are described in the system prompt instead.
  bool template_has_tools() const { return has_tools_; }
  // Null unless the template or the format speaks of thoughts.
  const ThoughtSyntax* thought_syntax() const { return thought_; }
  const Source& source() const { return source_; }

 private:
  class Draft;

  void find_thought_syntax();
  void find_call_syntax();
  Script write(const ChatRequest& chat, size_t max_values) const;

  Source source_;
  std::optional<ChatTemplate> template_;
  std::deque<ProbedFormat> probed_;
  std::array<const ChatFormat*, 2> formats_{};  // Without and with thinking.
  const ThoughtSyntax* thought_ = nullptr;
  const CallSyntax* calls_;
  bool has_tools_ = false;
  bool writes_calls_ = false;
};

}  // namespace shears
