// The sampling that a model's file recommends, in its general.sampling.* keys.
#pragma once

#include "runtime/base/status.h"
#include "runtime/model/gguf.h"
#include "runtime/text/sampler.h"

namespace shears {

namespace sampling_keys {
inline constexpr const char* kTemperature = "general.sampling.temp";
inline constexpr const char* kTopK = "general.sampling.top_k";
inline constexpr const char* kTopP = "general.sampling.top_p";
inline constexpr const char* kMinP = "general.sampling.min_p";
inline constexpr const char* kRepeatPenalty = "general.sampling.penalty_repeat";
inline constexpr const char* kRepeatLastN = "general.sampling.penalty_last_n";
}  // namespace sampling_keys

// `options`, which are valid, with the file's values in place of their own. The error names a key
// whose value the sampler would refuse.
Result<SamplerOptions> with_model_sampling(const Gguf& gguf, SamplerOptions options);

}  // namespace shears
