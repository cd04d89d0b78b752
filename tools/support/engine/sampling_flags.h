// The flags that say how a reply is drawn, and when it ends.
#pragma once

#include "tools/support/engine/sampling.h"
#include "tools/support/program/flags.h"

namespace shears {

class SamplingFlags {
 public:
  void declare(Flags& flags);
  // Resolves `escapes` in the stop strings. Throws UsageError for values that no sampler takes.
  void settle(bool escapes);

  // Its seed is random, unless one was given.
  const Sampling& sampling() const { return sampling_; }
  bool has_seed() const { return has_seed_; }

 private:
  Sampling sampling_;
  bool has_seed_ = false;
};

}  // namespace shears
