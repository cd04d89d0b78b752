#include "tools/lab/eval/likelihood.h"

#include <algorithm>

#include "tools/lab/eval/statistics.h"
#include "tools/lab/measure/prediction.h"
#include "tools/support/files/characters.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

// The harness's split. The context loses its final white space to the ending, and the ending's
// tokens are those of the whole text that lie beyond the context's count.
ChoicePrompt::Branch encode_choice(TextCoder& coder, const std::string& examples,
                                   const Choice& choice) {
  std::string context = examples + choice.context;
  const std::vector<Token> whole = coder.encode(context + " " + choice.ending);
  context.resize(trimmed_end(context).size());
  std::vector<Token> tokens = coder.encode(context);
  const size_t ending = whole.size() - std::min(whole.size(), tokens.size());

  if (const Token bos = coder.tokenizer().leading_bos(); bos != kNoToken) {
    tokens.insert(tokens.begin(), bos);
  }
  const size_t first_scored = tokens.size();
  for (const Token token : std::span(whole).last(ending)) tokens.push_back(token);
  return {std::move(tokens), first_scored};
}

void prefill(Engine& engine, Sequence& conversation, std::span<const Token> tokens) {
  while (!tokens.empty()) {
    throw_if_interrupted();
    const Run run{&conversation,
                  tokens.first(std::min(tokens.size(), engine.max_tokens(conversation))),
                  Logits::none};
    check(engine.forward({&run, 1}));
    tokens = tokens.subspan(run.tokens.size());
  }
}

// As much of what the branches have left as fits in a chunk. Their last tokens predict nothing.
std::vector<Run> next_runs(Engine& engine, const ChoicePrompt& prompt) {
  std::vector<Run> runs;
  size_t room = engine.chunk();
  for (size_t i = 0; i < prompt.branches.size(); ++i) {
    Sequence& conversation = engine.sequences()[i];
    const auto read = static_cast<size_t>(conversation.cache().position()) - prompt.prefix.size();
    const std::span left = std::span(prompt.branches[i].tokens).subspan(read);
    const size_t count = std::min({left.size() - 1, room, engine.max_tokens(conversation)});
    if (count > 0) runs.push_back({&conversation, left.first(count), Logits::all});
    room -= count;
  }
  return runs;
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
  return prefix.size() + longest;
}

ChoicePrompt encode_prompt(TextCoder& coder, const std::string& examples, const Item& item) {
  ChoicePrompt prompt;
  for (const Choice& choice : item.choices) {
    prompt.branches.push_back(encode_choice(coder, examples, choice));
  }

  prompt.prefix = prompt.branches[0].tokens;
  for (const auto& [tokens, first_scored] : prompt.branches) {
    if (first_scored == 0 || first_scored == tokens.size()) {
      throw Failure(item.place + ": a choice has no tokens in its context, or none in its ending");
    }
    const std::span unscored = std::span(tokens).first(first_scored - 1);
    prompt.prefix.erase(std::ranges::mismatch(prompt.prefix, unscored).in1, prompt.prefix.end());
  }
  for (auto& [tokens, first_scored] : prompt.branches) {
    tokens.erase(tokens.begin(), tokens.begin() + std::ssize(prompt.prefix));
    first_scored -= prompt.prefix.size();
  }
  return prompt;
}

std::vector<double> log_likelihoods(Engine& engine, const ChoicePrompt& prompt, size_t keep) {
  const std::span conversations = engine.sequences().first(prompt.branches.size());
  conversations[0].cache().clear();
  check(conversations[0].cache().pin(keep), "--keep");
  prefill(engine, conversations[0], prompt.prefix);
  for (Sequence& other : conversations.subspan(1)) other.copy_from(conversations[0]);

  std::vector<double> sums(prompt.branches.size());
  for (std::vector<Run> runs; !(runs = next_runs(engine, prompt)).empty();) {
    throw_if_interrupted();
    check(engine.forward(runs));
    size_t row = 0;
    for (const Run& run : runs) {
      const auto index = static_cast<size_t>(run.sequence - conversations.data());
      const auto& [tokens, first_scored] = prompt.branches[index];
      const auto start = static_cast<size_t>(run.tokens.data() - tokens.data());
      for (size_t next = start + 1; next <= start + run.tokens.size(); ++next, ++row) {
        if (next >= first_scored)
          sums[index] += Prediction(engine.logits(row)).log_probability(tokens[next]);
      }
    }
  }
  return sums;
}

}  // namespace shears
