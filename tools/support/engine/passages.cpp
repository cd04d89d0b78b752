#include "tools/support/engine/passages.h"

#include "tools/support/files/text_input.h"
#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"

namespace shears {

// One file is open at a time.
std::vector<PassageSearch::Found> search_files(std::span<const std::string> questions,
                                               std::span<const std::string> paths) {
  std::vector<PassageSearch> searches(questions.begin(), questions.end());
  Progress progress;
  for (size_t file = 0; file < paths.size(); ++file) {
    TextInput input(paths[file]);
    for (std::string_view piece; !(piece = input.read()).empty();) {
      throw_if_interrupted();
      for (PassageSearch& search : searches) search.feed(file, piece);
      progress.show(input.bytes_read(), input.total_bytes(), "searching file %zu of %zu", file + 1,
                    paths.size());
    }
  }
  std::vector<PassageSearch::Found> found;
  found.reserve(searches.size());
  for (PassageSearch& search : searches) found.push_back(search.finish());
  return found;
}

}  // namespace shears
