#include "tools/support/chat/tool_turns.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tools/support/files/characters.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

constexpr const char* kPlaceholder = "Zq7";

// Llama 3 would put the definitions in the user's turn, which is not pinned.
Script write_with_placeholder(const ChatWriter& writer, ChatRequest chat,
                              std::span<const ChatMessage> later) {
  const nlohmann::ordered_json variables{{"tools_in_user_message", false}};
  if (writer.template_has_tools()) chat.variables = &variables;
  chat.messages.push_back({ChatRole::user, kPlaceholder});
  chat.messages.insert(chat.messages.end(), later.begin(), later.end());
  return writer.write(std::move(chat));
}

// What the model writes last of its calls. JSON has at least its closing brace.
std::string_view end_of_calls(const CallSyntax& syntax) {
  if (!syntax.close.empty()) return syntax.close;
  return syntax.after_call.empty()
             ? "}"
             : trimmed(syntax.after_call.substr(syntax.after_call.rfind('\n') + 1));
}

}  // namespace

Script write_tool_opening(const ChatWriter& writer, ChatRequest chat) {
  Script script = write_with_placeholder(writer, std::move(chat), {});
  for (size_t step = script.steps.size(); step-- > 0;) {
    if (script.steps[step].op == Script::Op::text &&
        script.steps[step].argument == SHEARS_UNSEARCHED)
      break;
    if (!script.text_of(step, step + 1).ends_with(kPlaceholder)) continue;
    const std::string text(script.text_of(step, step + 1));
    const unsigned flags = script.steps[step].argument;
    script.keep_first(step);
    script.add_text(text.substr(0, text.rfind(kPlaceholder)), flags);
    return script;
  }
  throw Failure("the chat template does not write the tools before the user's message");
}

Script write_tool_results(const ChatWriter& writer, ChatRequest chat,
                          std::span<const ToolCall> calls, std::span<const std::string> results) {
  std::vector<ChatMessage> later{
      {.role = ChatRole::assistant, .calls = {calls.begin(), calls.end()}}};
  for (size_t i = 0; i < calls.size(); ++i) {
    const std::string id = later[0].calls[i].id = call_id_for(i);
    later.push_back(
        {.role = ChatRole::tool, .content = results[i], .call_id = id, .tool = calls[i].name});
  }
  const Script whole = write_with_placeholder(writer, std::move(chat), later);
  const size_t first = whole.first_turn_of(SHEARS_ASSISTANT);
  const size_t end = std::min(whole.end_of_turn(first), whole.steps.size());
  const std::string_view turn = whole.text_of(first, end);
  const std::string_view last = end_of_calls(writer.call_syntax());
  const size_t at = turn.rfind(last);
  if (at == turn.npos) throw Failure("the chat template leaves the model's tool calls out");
  Script rest;
  rest.add_text(turn.substr(at + last.size()), SHEARS_MARKUP);
  rest.add_steps(whole, end, whole.steps.size());
  return rest;
}

}  // namespace shears
