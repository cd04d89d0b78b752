// The weights in a Hugging Face folder, in one safetensors file or in shards.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kernels/weight_types.h"
#include "tools/support/files/input_file.h"

namespace shears {

// Reads the tensors of a safetensors file, a row at a time.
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

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

// Unless `folder` has a config.json and safetensors, throws a Failure that says what it has
// instead.
void check_model_folder(const std::filesystem::path& folder);

// The tensors that were never taken are the ones that nothing knows how to use.
// Names match with or without the prefixes that the classes around a model add.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder);

  bool has(const std::string& name) const;
  // Throws unless it is there with this shape.
  StoredTensor take(const std::string& name, const std::vector<uint64_t>& shape);
  void pass_over(const std::string& name);
  void check_all_taken() const;

 private:
  std::filesystem::path folder_;
  std::map<std::string, StoredTensor> tensors_;
  std::set<std::string> taken_;
};

}  // namespace shears
