// Lines over two axes, with a legend, as SVG.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tools/lab/analyze/svg.h"

namespace shears {

struct Series {
  std::string name;
  const char* color;
  std::vector<Spot> points{};  // None is negative. One whose y is NaN leaves a gap.
  bool dashed = false;         // If not, each point has a dot.
};

// Its y axis is in percent, from 0 to 100 or as far as the points go.
struct LineChart {
  std::string title;
  std::string x_name;
  size_t x_end;  // At least 1.
  const char* x_unit;
  std::vector<Series> series;

  std::string svg() const;
};

}  // namespace shears
