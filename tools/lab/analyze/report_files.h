// The files that `shears analyze` writes. They are opened before the work, so a bad path fails
// early.
#pragma once

#include <deque>
#include <filesystem>
#include <optional>

#include "tools/lab/analyze/page.h"
#include "tools/support/files/output_file.h"

namespace shears {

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
