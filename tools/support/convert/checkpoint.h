// The weights in a Hugging Face folder, in one safetensors file or in shards.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tools/support/convert/safetensors.h"

namespace shears {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

// Unless `folder` has a config.json and safetensors, throws a Failure that says what it has
// instead.
void check_model_folder(const std::filesystem::path& folder);

// Each tensor is taken once, so those that remain are the ones that nothing knows how to use.
// Names match with or without the prefixes that the classes around a model add.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder);

  bool has(const std::string& name) const;
  // Throws unless it is there with this shape.
  StoredTensor take(const std::string& name, const std::vector<uint64_t>& shape);
  void check_all_taken() const;

 private:
  std::filesystem::path folder_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace shears
