// The flags that say how a reply is drawn, and when it ends.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/cli/flags.h"
#include "tools/run/api_call.h"

namespace shears {

class SamplingFlags {
 public:
  void declare(Flags& flags);
  // Resolves `escapes` in the stop strings. Throws UsageError for values that no sampler takes.
  void settle(bool escapes);
  void apply_to(shears_conversation* conversation) const;

  uint64_t most_tokens() const { return most_tokens_; }

 private:
  uint64_t most_tokens_ = UINT64_MAX;
  shears_sampler_options sampler_ = default_sampler();
  std::vector<std::string> stops_;
};

}  // namespace shears
