// The findings of `shears analyze` as tables, JSON, pictures and a page.
#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/lab/analyze/analyzer.h"
#include "tools/support/files/output_file.h"

namespace shears {

// The findings as numbers: tables for people, and JSON for programs.

// [row][column], in ASCII. The first row has the headings.
using Table = std::vector<std::vector<std::string>>;

Table persistence_table(const Findings& findings);
Table error_table(const Findings& findings);

// A sentence on how many tokens the heads still hold.
std::string holders_summary(const Findings& findings);

// All of those, for a terminal.
std::string plain_report(const Findings& findings);
std::string json_report(const Findings& findings);

// The findings as pictures, each a whole SVG document.

// There is at least one map. All are of one layer, and those of a head are adjacent.
std::string attention_plot(const Findings& findings);
std::string persistence_plot(const Findings& findings);
std::string error_plot(const Findings& findings);

// The findings as one HTML page, with no scripts and nothing to fetch.

// What was analyzed. All of it may be any bytes.
struct Subject {
  std::string_view model;
  std::string_view text;
  std::span<const std::string_view> pieces;  // [token]
};

std::string html_page(const Findings& findings, const Subject& subject);

// The files that `shears analyze` writes. They are opened before the work, so a bad path fails
// early.
class ReportFiles {
 public:
  // Either may be empty. The folder is made if need be.
  ReportFiles(const std::filesystem::path& page, const std::filesystem::path& plot_folder);

  // No file is replaced until all are on the disk.
  void write(const Findings& findings, const Subject& subject);

 private:
  std::optional<OutputFile> page_;
  std::deque<OutputFile> plots_;
};

}  // namespace shears
