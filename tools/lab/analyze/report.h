// The findings of `shears analyze` as tables, JSON, pictures and a page.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/lab/analyze/analyzer.h"

namespace shears {

// [row][column], in ASCII. The first row has the headings.
using Table = std::vector<std::vector<std::string>>;

Table persistence_table(const Findings& findings);
Table error_table(const Findings& findings);

// A sentence on how many tokens the heads still hold.
std::string holders_summary(const Findings& findings);

// All of those, for a terminal.
std::string plain_report(const Findings& findings);
std::string json_report(const Findings& findings);

// Each is a whole SVG document. There is at least one map. All are of one layer, and those of a
// head are adjacent.
std::string attention_plot(const Findings& findings);
std::string persistence_plot(const Findings& findings);
std::string error_plot(const Findings& findings);

// What was analyzed. All of it may be any bytes.
struct Subject {
  std::string_view model;
  std::string_view text;
  std::span<const std::string_view> pieces;  // [token]
};

// It has no scripts and nothing to fetch.
std::string html_page(const Findings& findings, const Subject& subject);

}  // namespace shears
