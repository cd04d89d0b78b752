// Rounds rows of floats to the simpler weight types, in plain code.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/weight_types.h"

namespace shears {

inline constexpr WeightType kDefaultWeightType = WeightType::q8_0;

// The first types, as far as q4_0. A good block of the others takes a search.
inline constexpr std::span kEncodableFormats =
    std::span(kWeightFormats).first(static_cast<size_t>(WeightType::q4_0) + 1);

constexpr bool is_encodable(WeightType type) {
  return static_cast<size_t>(type) < kEncodableFormats.size();
}

// It throws unless the type is encodable. `values` is a whole number of blocks, and `bytes` is
// row_bytes() long, at any alignment. A block that holds NaN or infinity becomes a block of NaN.
void encode_row(WeightType type, std::span<const float> values, std::span<std::byte> bytes);

}  // namespace shears
