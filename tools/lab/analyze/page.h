// The findings as one HTML page, with no scripts and nothing to fetch.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tools/lab/analyze/findings.h"

namespace shears {

// What was analyzed. All of it may be any bytes.
struct Subject {
  std::string_view model;
  std::string_view text;
  std::span<const std::string_view> pieces;  // [token]
};

std::string html_page(const Findings& findings, const Subject& subject);

}  // namespace shears
