// The names of a split model's files, such as model-00002-of-00003.gguf.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "runtime/base/status.h"

namespace shears {

struct PartName {
  using Path = std::array<char, 4096>;

  // Empty unless `path` ends so. The result points into it.
  static std::optional<PartName> parse(std::string_view path);
  Status check_count() const;
  // `index` counts from 0.
  Path path_of(size_t index) const;

  std::string_view stem;
  size_t parts;
};

}  // namespace shears
