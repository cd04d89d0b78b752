#include "tools/lab/analyze/report_files.h"

#include "tools/lab/analyze/plots.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

struct Plot {
  const char* file_name;
  std::string (*draw)(const Findings& findings);
};
constexpr Plot kPlots[] = {{"attention.svg", attention_plot},
                           {"persistence.svg", persistence_plot},
                           {"error.svg", error_plot}};

void fill(OutputFile& file, std::string_view text) {
  file.write(std::as_bytes(std::span(text)));
  file.sync();
}

}  // namespace

ReportFiles::ReportFiles(const std::filesystem::path& page,
                         const std::filesystem::path& plot_folder) {
  if (!plot_folder.empty()) {
    std::error_code error;
    std::filesystem::create_directories(plot_folder, error);
    if (error) throw Failure("cannot make " + plot_folder.string() + ": " + error.message());
    for (const Plot& plot : kPlots) plots_.emplace_back(plot_folder / plot.file_name);
  }
  if (!page.empty()) page_.emplace(page);
}

void ReportFiles::write(const Findings& findings, const Subject& subject) {
  for (size_t i = 0; i < plots_.size(); ++i) fill(plots_[i], kPlots[i].draw(findings));
  if (page_) fill(*page_, html_page(findings, subject));
  for (OutputFile& plot : plots_) plot.commit();
  if (page_) page_->commit();
}

}  // namespace shears
