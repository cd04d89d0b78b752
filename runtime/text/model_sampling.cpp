#include "runtime/text/model_sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <variant>

#include "runtime/base/limits.h"

namespace shears {
namespace {

// Writers differ in the types that they choose, so any finite number serves.
Result<double> read_finite_number(const Gguf& gguf, const char* key, double fallback) {
  std::optional<GgufEntry> entry = gguf.find_entry(key);
  if (!entry) return fallback;
  if (!entry->is_array) {
    const GgufScalar scalar = entry->pop();
    if (const auto* value = std::get_if<uint64_t>(&scalar)) return static_cast<double>(*value);
    if (const auto* value = std::get_if<int64_t>(&scalar)) return static_cast<double>(*value);
  }
  SHEARS_LET(value, gguf.real(key));
  if (std::abs(value) <= std::numeric_limits<float>::max()) return value;
  return fail(Code::bad_file, "%s is %g; expected a finite number", key, value);
}

}  // namespace

Result<SamplerOptions> with_model_sampling(const Gguf& gguf, SamplerOptions options) {
  using namespace sampling_keys;
  for (const auto& [key, option] :
       {std::pair(kTemperature, &options.temperature), std::pair(kTopP, &options.top_p),
        std::pair(kMinP, &options.min_p), std::pair(kRepeatPenalty, &options.repeat_penalty)}) {
    SHEARS_LET(value, read_finite_number(gguf, key, *option));
    *option = static_cast<float>(value);
    if (const Status status = options.validate(); !status.ok()) {
      return fail(Code::bad_file, "%s: %s", key, status.message());
    }
  }
  // Files turn top-k off with -1 too, and may ask for a longer window than the sampler keeps.
  SHEARS_LET(top_k, read_finite_number(gguf, kTopK, options.top_k));
  SHEARS_LET(last_n, read_finite_number(gguf, kRepeatLastN, options.repeat_last_n));
  options.top_k = static_cast<int32_t>(std::clamp<double>(top_k, 0, INT32_MAX));
  options.repeat_last_n =
      static_cast<int32_t>(std::clamp<double>(last_n, -1, limits::kPenaltyWindow));
  return options;
}

}  // namespace shears
