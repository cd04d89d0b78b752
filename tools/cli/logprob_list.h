// The probabilities of replies' tokens, kept for --logprobs until they can be printed.
#pragma once

#include <span>
#include <vector>

#include "runtime/include/shears.h"
#include "tools/support/engine/request.h"
#include "tools/support/program/output.h"

namespace shears {

class LogprobList {
 public:
  // What it holds for one reply under that sampling.
  static uint64_t bytes_for(const Sampling& sampling) {
    return sampling.top_logprobs ? sampling.max_tokens * sizeof(Logprob) : 0;
  }

  // Nothing allocates after this, for that many replies.
  LogprobList(const shears_engine* engine, const Sampling& sampling, size_t replies = 1);

  void add(std::span<const Logprob> logprobs) { list_.push_back(logprobs[0]); }
  void clear() { list_.clear(); }
  // As one more member of a JSON object, if they were asked for.
  void print(Output& out) const;

 private:
  const shears_engine* engine_;
  bool is_wanted_;
  std::vector<Logprob> list_;
};

}  // namespace shears
