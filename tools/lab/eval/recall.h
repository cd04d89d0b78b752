// Asks for facts that were planted in long documents, under a budget and with a full cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tools/lab/eval/haystack.h"
#include "tools/lab/eval/setting.h"
#include "tools/support/files/text_input.h"

namespace shears {

struct RecallOptions {
  std::vector<const FactKind*> kinds{fact_kinds().data()};
  std::vector<size_t> lengths{2048};
  size_t cases = 30;  // For each kind and length.
  size_t distractors = 0;
  bool in_passing = true;  // If not, the question comes only after the document.
  bool no_full = false;

  bool operator==(const RecallOptions&) const = default;
};

struct Answer {
  std::string text;
  bool hit;
  uint64_t prompt_tokens;
  double prompt_seconds;
};

// One kind of fact at one length. The vectors have an entry for each case, from start to end.
struct RecallRow {
  const FactKind* kind;
  size_t length;
  CacheSize size{};
  uint64_t full_kv_bytes = 0;
  bool raised = false;  // The share was below the least cache.
  std::vector<double> depths{};
  std::vector<Fact> facts{};
  std::vector<Answer> replies{};
  std::vector<Answer> full_replies{};  // Empty if the full cache was not run.
};

std::vector<RecallRow> run_recall(const Setting& setting, TextInput& book,
                                  const RecallOptions& options);

}  // namespace shears
