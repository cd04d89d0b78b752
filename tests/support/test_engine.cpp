#include "tests/support/test_engine.h"

#include <algorithm>

#include "tests/support/tested_kernels.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

const EngineOptions& complete(EngineOptions& options) {
  options.kernels = &tested_kernels();
  options.all_logits = true;
  options.threads = std::min(options.threads, max_threads());  // A build may lack OpenMP.
  return options;
}

}  // namespace

TestEngine::TestEngine(std::vector<std::byte> file, EngineOptions options)
    : file_(std::move(file)),
      model_(unwrap(Model::view(file_))),
      block_(unwrap(Block::take(unwrap(Engine::plan(model_, complete(options))).block_bytes))) {
  std::ranges::fill(block_.bytes(), std::byte{0xff});
  engine_ = unwrap(Engine::create(model_, options, block_.bytes()));
}

std::vector<float> TestEngine::logits_of(std::span<const Token> tokens, size_t chunk,
                                         size_t index) const {
  std::vector<float> all;
  while (!tokens.empty()) {
    const Run run{
        &conversation(index),
        tokens.first(std::min({chunk, tokens.size(), engine_->max_tokens(conversation(index))})),
        Logits::all};
    check(engine_->forward({&run, 1}));
    for (size_t row = 0; row < run.tokens.size(); ++row) {
      all.insert(all.end(), engine_->logits(row).begin(), engine_->logits(row).end());
    }
    tokens = tokens.subspan(run.tokens.size());
  }
  return all;
}

}  // namespace shears
