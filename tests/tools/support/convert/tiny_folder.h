// A tiny model as the Hugging Face folder that converts to it, for a test to edit.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "tests/support/temp_folder.h"
#include "tests/support/tiny_model.h"

namespace shears {

class TinyFolder {
 public:
  // The weights are stored in the type of the model's tensors, which must be a float type.
  explicit TinyFolder(const TinyModel& model = TinyModel(), size_t shards = 1);

  // Changes a JSON file, or the header of a safetensors file, by a JSON merge patch (RFC 7386).
  void patch(const std::string& file, const std::string& changes) const;

  const std::filesystem::path& path() const { return folder_.path(); }
  std::filesystem::path operator/(const std::string& file) const { return folder_ / file; }

 private:
  TempFolder folder_;
};

}  // namespace shears
