// The weight types: their names in GGUF, and what a row of each is an array of.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "kernels/blocks.h"
#include "kernels/half.h"

namespace shears {

// These three lists are in one order.
enum class WeightType : uint8_t {
  f32,
  f16,
  bf16,
  q8_0,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  iq4_nl,
  iq4_xs,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k
};
using WeightBlocks =
    std::tuple<float, Half, Bfloat, BlockQ8, BlockQ4, BlockQ4_1, BlockQ5, BlockQ5_1, BlockLevels,
               BlockIQ4XS, BlockQ2K, BlockQ3K, BlockQ4K, BlockQ5K, BlockQ6K>;
inline constexpr size_t kWeightTypes = std::tuple_size_v<WeightBlocks>;

struct WeightFormat {
  const char* name;
  uint32_t gguf_id;
  size_t block_columns;
  size_t block_bytes;
};

inline constexpr WeightFormat kWeightFormats[kWeightTypes] = {
    {"f32", 0, 1, 4},         {"f16", 1, 1, 2},       {"bf16", 30, 1, 2},
    {"q8_0", 8, 32, 34},      {"q4_0", 2, 32, 18},    {"q4_1", 3, 32, 20},
    {"q5_0", 6, 32, 22},      {"q5_1", 7, 32, 24},    {"iq4_nl", 20, 32, 18},
    {"iq4_xs", 23, 256, 136}, {"q2_K", 10, 256, 84},  {"q3_K", 11, 256, 110},
    {"q4_K", 12, 256, 144},   {"q5_K", 13, 256, 176}, {"q6_K", 14, 256, 210},
};

constexpr const WeightFormat& format_of(WeightType type) {
  return kWeightFormats[static_cast<size_t>(type)];
}

constexpr bool is_quantized(WeightType type) { return format_of(type).block_columns > 1; }

// `columns` is a multiple of the type's block.
constexpr size_t row_bytes(WeightType type, size_t columns) {
  return columns / format_of(type).block_columns * format_of(type).block_bytes;
}

template <class Block>
inline constexpr bool kIsFloat = std::is_scalar_v<Block>;

// An array, indexed by WeightType, of what `make` gives for a value of each type's block.
template <class Make>
constexpr auto for_each_type(Make make) {
  return std::apply([&](auto... blocks) { return std::array{make(blocks)...}; }, WeightBlocks{});
}

// The same for the quantized types, with null for the others. `make` gives a pointer.
template <class Make>
constexpr auto for_each_quantized_type(Make make) {
  return for_each_type([&]<class Block>(Block block) -> decltype(make(BlockQ8{})) {
    if constexpr (kIsFloat<Block>) {
      return nullptr;
    } else {
      return make(block);
    }
  });
}

// The WeightType whose rows are arrays of Block, as a number.
template <class Block>
consteval size_t index_of_type() {
  constexpr auto kIsIt =
      for_each_type([]<class Other>(Other) { return std::is_same_v<Other, Block>; });
  return std::ranges::find(kIsIt, true) - kIsIt.begin();
}

// Calls `visit` with a value of the type that a row is an array of.
template <size_t First = 0, class Visit>
void with_block(WeightType type, Visit visit) {
  if constexpr (First < kWeightTypes) {
    using Stored = std::tuple_element_t<First, WeightBlocks>;
    static_assert(sizeof(Stored) == kWeightFormats[First].block_bytes);
    if (static_cast<size_t>(type) == First) return visit(Stored{});
    with_block<First + 1>(type, visit);
  }
}

}  // namespace shears
