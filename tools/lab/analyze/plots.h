// The findings as pictures, each a whole SVG document.
#pragma once

#include <string>

#include "tools/lab/analyze/findings.h"

namespace shears {

// There is at least one map. All are of one layer, and those of a head are adjacent.
std::string attention_plot(const Findings& findings);
std::string persistence_plot(const Findings& findings);
std::string error_plot(const Findings& findings);

}  // namespace shears
