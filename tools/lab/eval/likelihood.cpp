#include "tools/lab/eval/likelihood.h"

#include <algorithm>

#include "tools/lab/measure/prediction.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

void read_trunk(Engine& engine, Sequence& conversation, std::span<const Token> tokens) {
  while (!tokens.empty()) {
    throw_if_interrupted();
    const Run run{&conversation, tokens.first(std::min(tokens.size(), engine.chunk())),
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
    const auto read = static_cast<size_t>(conversation.cache().position()) - prompt.trunk.size();
    const std::span left = std::span(prompt.branches[i].tokens).subspan(read);
    const size_t count = std::min(left.size() - 1, room);
    if (count > 0) runs.push_back({&conversation, left.first(count), Logits::all});
    room -= count;
  }
  return runs;
}

}  // namespace

std::vector<double> log_likelihoods(Engine& engine, const ChoicePrompt& prompt, size_t keep) {
  const std::span conversations = engine.sequences().first(prompt.branches.size());
  conversations[0].cache().clear();
  check(conversations[0].cache().pin(keep), "--keep");
  read_trunk(engine, conversations[0], prompt.trunk);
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
