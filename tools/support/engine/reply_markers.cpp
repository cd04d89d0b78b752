#include "tools/support/engine/reply_markers.h"

#include "tools/support/files/characters.h"

namespace shears {
namespace {

void add_control_tokens(shears_engine* engine, std::initializer_list<std::string_view> markers,
                        std::vector<shears_token>& tokens) {
  for (const std::string_view marker : markers) {
    for (const shears_token token : tokens_of(engine, marker, SHEARS_SPECIAL)) {
      size_t size = 0;
      shears_token_bytes(engine, token, &size);
      if (size == 0 && shears_token_ends(engine, token) == 0) tokens.push_back(token);
    }
  }
}

}  // namespace

ReplyMarkers::ReplyMarkers(const ChatWriter& writer, shears_engine* engine)
    : thoughts(writer.thought_syntax() == nullptr ? thought_syntaxes().data()
                                                  : writer.thought_syntax()) {
  add_control_tokens(engine, {thoughts->open, thoughts->close}, thought_tokens);
  const CallSyntax& calls = writer.call_syntax();
  call_tokens = thought_tokens;
  add_control_tokens(
      engine,
      {calls.trigger, calls.open, calls.before_name, calls.after_name, calls.after_call,
       calls.separator, calls.close, calls.arguments->quotes.close},
      call_tokens);
}

bool ReplyMarkers::is_thought_open(const Script& prompt) const {
  const std::string_view turn = prompt.text_of(prompt.last_turn(), prompt.steps.size());
  const size_t open = turn.rfind(trimmed(thoughts->open));
  return open != turn.npos && turn.find(thoughts->close, open) == turn.npos;
}

}  // namespace shears
