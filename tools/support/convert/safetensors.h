// Reads the tensors of a safetensors file, a row at a time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/weight_types.h"
#include "tools/support/files/input_file.h"

namespace shears {

struct StoredTensor {
  // `values` is as long as the last dimension.
  void read_row(size_t row, std::span<float> values) const;
  // Throws a Failure that names the file and the tensor, followed by `complaint`.
  [[noreturn]] void refuse(const std::string& complaint) const;

  std::shared_ptr<const InputFile> file;
  std::string name;
  WeightType type = WeightType::f32;
  std::vector<uint64_t> shape;  // Rows come first.
  uint64_t begin = 0;           // The bytes that it takes in the file.
  uint64_t end = 0;
};

// The tensors fill the file's data with no overlap, and each is as long as its shape implies.
// Those that are not `wanted` are left out, and may be of any type.
std::vector<StoredTensor> read_safetensors(const std::filesystem::path& path,
                                           bool (*wanted)(const std::string& name));

}  // namespace shears
