// The text that Shears writes for a chat, given a model's template.
#pragma once

#include <string>
#include <vector>

#include "runtime/text/turns.h"
#include "tests/support/tiny_model.h"
#include "tools/lab/measure/laid_out.h"
#include "tools/support/program/failure.h"

namespace shears {

struct Turn {
  Speaker speaker;
  std::string text;
};

// BOS is <s> and EOS </s>, the day is 5 March 2025, and a message comes in pieces of `piece` bytes.
// The chat ends where the model's reply starts. The result is empty if the template is unknown.
inline std::string written_chat(const std::string& jinja, const ChatChoice& choice,
                                const std::vector<Turn>& messages, size_t piece = SIZE_MAX) {
  struct Text final : TextSink {
    Status add(std::string_view& more, Controls controls) override {
      return add_whole(std::exchange(more, {}), controls);
    }
    Status add_whole(std::string_view more, Controls /*controls*/) override {
      text += more;
      return {};
    }
    std::string text;
  } sink;

  TinyModel tiny;
  tiny.tensors.clear();
  tiny.metadata["tokenizer.chat_template"] = jinja;
  auto& texts = std::get<std::vector<std::string>>(tiny.metadata.at("tokenizer.ggml.tokens"));
  texts[kTinyTurnStart] = "<s>";
  texts[kTinyTurnEnd] = "</s>";
  const std::vector<std::byte> file = tiny.bytes();
  const Vocabulary vocabulary = unwrap(Vocabulary::read(unwrap(Gguf::parse(file))));
  LaidOut<Tokenizer> tokenizer(vocabulary);
  check(tokenizer->build(vocabulary));
  LaidOut<Chat> chat(vocabulary, unwrap(choose_chat_format(jinja, choice)));
  if (chat->format() == nullptr) return "";
  chat->build(vocabulary, *tokenizer, std::chrono::sys_days(std::chrono::year(2025) / 3 / 5));

  if (chat->bos() != kNoToken) sink.text = "<s>";
  TurnState state;
  Turns turns(*chat, state, sink);
  if (messages.at(0).speaker != Speaker::system) check(turns.open_own_system());
  for (const auto& [speaker, text] : messages) {
    check(turns.close());
    check(turns.open(speaker));
    for (std::string_view rest = text; !rest.empty();) {
      std::string_view next = rest.substr(0, piece);
      rest.remove_prefix(next.size());
      check(turns.write(next, Controls::as_text));
    }
  }
  check(turns.close());
  check(turns.open(Speaker::assistant));
  check(turns.start_reply());
  return sink.text;
}

}  // namespace shears
