#include "tools/lab/analyze/map_flags.h"

#include <algorithm>
#include <set>

#include "runtime/base/limits.h"
#include "tools/lab/analyze/markup.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

constexpr size_t kDefaultHeads = 5;

void require_below(size_t count, const char* things, const char* flag, size_t value) {
  if (value < count) return;
  throw Failure(formatted("%s is %zu; the %s are 0 to %zu", flag, value, things, count - 1));
}

}  // namespace

void MapFlags::declare(Flags& flags) {
  flags.section("Attention maps");
  flags.count("--layer", layer_, 0, limits::kLayers - 1,
              "The layer, counted from 0 (default: the middle one)");
  flags.counts("--head", heads_, "Its query heads (default: the first five)");
  flags.counts("--positions", positions_,
               "The queries (default: halfway through the text, three quarters, and the last)");
}

std::vector<AttentionMap> MapFlags::maps_for(const Shape& shape, size_t tokens) const {
  const size_t layer = layer_.value_or(shape.layers / 2);
  std::set<size_t> heads(heads_.begin(), heads_.end());
  for (size_t head = 0; heads_.empty() && head < std::min(shape.heads, kDefaultHeads); ++head) {
    heads.insert(head);
  }
  const std::set<size_t> positions = positions_.empty()
                                         ? std::set{tokens / 2, 3 * tokens / 4, tokens - 1}
                                         : std::set(positions_.begin(), positions_.end());
  require_below(shape.layers, "model's layers", "--layer", layer);
  require_below(shape.heads, "model's query heads", "--head", *heads.rbegin());
  require_below(tokens, "text's positions", "--positions", *positions.rbegin());

  std::vector<AttentionMap> maps;
  for (const size_t head : heads) {
    for (const size_t position : positions) maps.push_back({layer, head, position});
  }
  return maps;
}

}  // namespace shears
