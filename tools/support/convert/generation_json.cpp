#include "tools/support/convert/generation_json.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/text/model_sampling.h"
#include "tools/support/files/json.h"

namespace shears {

Metadata read_recommended_sampling(const std::filesystem::path& folder) {
  using namespace sampling_keys;
  const JsonValue generation = JsonValue::read_optional(folder / "generation_config.json");
  Metadata metadata;
  for (const auto& [field, key] :
       {std::pair("temperature", kTemperature), std::pair("top_p", kTopP),
        std::pair("min_p", kMinP), std::pair("repetition_penalty", kRepeatPenalty)}) {
    const JsonValue value = generation[field];
    if (std::abs(value.real(0)) > std::numeric_limits<float>::max()) {
      value.refuse("expected a number that fits 32 bits");
    }
    if (!value.is_null()) metadata[key] = static_cast<float>(value.real(0));
  }
  if (const JsonValue top_k = generation["top_k"]; !top_k.is_null()) {
    metadata[kTopK] = static_cast<int32_t>(std::clamp<double>(top_k.real(0), 0, INT32_MAX));
  }
  return metadata;
}

}  // namespace shears
