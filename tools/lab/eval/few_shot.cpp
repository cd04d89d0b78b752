#include "tools/lab/eval/few_shot.h"

#include <algorithm>

#include "tools/lab/eval/draws.h"
#include "tools/support/files/characters.h"

namespace shears {
namespace {

// The harness's split. The context loses its final white space to the ending, and the ending's
// tokens are those of the whole text that lie beyond the context's count.
ChoicePrompt::Branch encode_choice(TextCoder& coder, const std::string& examples,
                                   const Choice& choice) {
  std::string context = examples + choice.context;
  const std::vector<Token> whole = coder.encode(context + " " + choice.ending);
  context.erase(context.find_last_not_of(kAsciiSpaces) + 1);
  std::vector<Token> tokens = coder.encode(context);
  const size_t ending = whole.size() - std::min(whole.size(), tokens.size());

  if (const Token bos = coder.tokenizer().leading_bos(); bos != kNoToken) {
    tokens.insert(tokens.begin(), bos);
  }
  const size_t first_scored = tokens.size();
  for (const Token token : std::span(whole).last(ending)) tokens.push_back(token);
  return {std::move(tokens), first_scored};
}

}  // namespace

std::string draw_examples(std::span<const Item> items, size_t index, size_t shots, uint64_t seed) {
  std::string examples;
  for (const size_t other : Draws(seed, index).distinct(shots, items.size() - 1)) {
    const Item& item = items[other < index ? other : other + 1];
    const Choice& right = item.choices[item.answer];
    examples += right.context + " " + right.ending + "\n\n";
  }
  return examples;
}

size_t ChoicePrompt::length() const {
  size_t longest = 0;
  for (const Branch& branch : branches) longest = std::max(longest, branch.tokens.size());
  return trunk.size() + longest;
}

ChoicePrompt encode_prompt(TextCoder& coder, const std::string& examples, const Item& item) {
  ChoicePrompt prompt;
  for (const Choice& choice : item.choices) {
    prompt.branches.push_back(encode_choice(coder, examples, choice));
  }

  prompt.trunk = prompt.branches[0].tokens;
  for (const auto& [tokens, first_scored] : prompt.branches) {
    if (first_scored == 0 || first_scored == tokens.size()) {
      throw Failure(item.place + ": a choice has no tokens in its context, or none in its ending");
    }
    const std::span unscored = std::span(tokens).first(first_scored - 1);
    prompt.trunk.erase(std::ranges::mismatch(prompt.trunk, unscored).in1, prompt.trunk.end());
  }
  for (auto& [tokens, first_scored] : prompt.branches) {
    tokens.erase(tokens.begin(), tokens.begin() + std::ssize(prompt.trunk));
    first_scored -= prompt.trunk.size();
  }
  return prompt;
}

}  // namespace shears
