// The passages of some texts that match a question, by the library's search.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tools/support/engine/api.h"

namespace shears {

class PassageSearch {
 public:
  struct Found {
    std::string text;                      // All of them, with empty lines between.
    std::vector<shears_passage> passages;  // Without their texts. The best is the first.
  };

  explicit PassageSearch(std::string_view question) {
    shears_search* made = nullptr;
    call(shears_search_create, question.data(), question.size(), &made);
    search_.reset(made);
  }

  void feed(uint64_t source, std::string_view piece) {
    call(shears_search_feed, search_.get(), source, piece.data(), piece.size());
  }

  Found finish() {
    Found found;
    for (auto passage = sized<shears_passage>();;) {
      call(shears_search_passage, search_.get(), found.passages.size(), &passage);
      if (passage.length == 0) return found;
      found.text.append(found.text.empty() ? "" : "\n\n").append(passage.text, passage.length);
      found.passages.insert(found.passages.begin(), passage);
    }
  }

 private:
  std::unique_ptr<shears_search, void (*)(shears_search*)> search_{nullptr, shears_search_destroy};
};

// What each question finds, in one pass over the files. A passage's source is the index of its
// path.
std::vector<PassageSearch::Found> search_files(std::span<const std::string> questions,
                                               std::span<const std::string> paths);

}  // namespace shears
