// The findings as numbers: tables for people, and JSON for programs.
#pragma once

#include <string>
#include <vector>

#include "tools/lab/analyze/findings.h"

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

}  // namespace shears
