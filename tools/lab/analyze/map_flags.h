// The flags that choose which attention maps to draw.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "runtime/model/shape.h"
#include "tools/lab/analyze/findings.h"
#include "tools/support/program/flags.h"

namespace shears {

class MapFlags {
 public:
  void declare(Flags& flags);

  // Empty maps, by head and then position. It throws if the model or the text has no such place.
  std::vector<AttentionMap> maps_for(const Shape& shape, size_t tokens) const;

 private:
  std::optional<size_t> layer_;
  std::vector<size_t> heads_;
  std::vector<size_t> positions_;
};

}  // namespace shears
