// Writes a GGUF file from start to end, holding one row of weights in memory at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kernels/weight_types.h"

namespace shears {

// The alternative decides the type in the file, and other readers insist on it: sizes and token ids
// are uint32_t.
using MetadataValue =
    std::variant<uint32_t, int32_t, uint64_t, float, bool, std::string, std::vector<std::string>,
                 std::vector<int32_t>, std::vector<float>, std::vector<bool>>;
using Metadata = std::map<std::string, MetadataValue>;

struct TensorSource {
  std::string name;
  WeightType type = WeightType::f32;
  size_t columns = 0;  // A multiple of the type's block.
  size_t rows = 0;     // A single row is written as a vector.
  // It is called once for each row, in order, to give its bytes in `type`.
  std::function<void(size_t row, std::span<std::byte> bytes)> read_row;
};

using ByteSink = std::function<void(std::span<const std::byte>)>;

// The bytes that the tensors take in the file, with their padding.
uint64_t data_bytes(std::span<const TensorSource> tensors);

// It checks nothing, and always uses the default alignment.
void write_gguf(const Metadata& metadata, std::span<const TensorSource> tensors,
                const ByteSink& sink);

}  // namespace shears
