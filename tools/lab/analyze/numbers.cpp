#include "tools/lab/analyze/numbers.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/lab/analyze/markup.h"

namespace shears {
namespace {

using Json = nlohmann::ordered_json;

std::string percent(double share) {
  return std::isnan(share) ? "-" : formatted("%.1f%%", 100 * share);
}

// Its headings are wider than its cells, or nearly so.
std::string aligned(const Table& table) {
  constexpr size_t kWidestCell = 6;
  std::string text;
  for (const std::vector<std::string>& row : table) {
    for (size_t column = 0; column < row.size(); ++column) {
      const size_t width = std::max(table.front()[column].size(), kWidestCell);
      text += formatted("  %*s", static_cast<int>(width), row[column].c_str());
    }
    text += '\n';
  }
  return text;
}

Json json_of(const AttentionMap& map) {
  const std::vector<size_t> pivotal = map.pivotal();
  double attention = 0;
  for (const size_t token : pivotal) attention += map.attention[token];
  return {{"layer", map.layer},
          {"head", map.head},
          {"position", map.position},
          {"pivotal", pivotal},
          {"pivotal_attention", attention}};
}

}  // namespace

Table persistence_table(const Findings& findings) {
  Table table{{"Layer", "Persistence", "Pivotal in the first half", "Pivotal for one query"}};
  for (size_t layer = 0; layer < findings.layers.size(); ++layer) {
    const Persistence& found = findings.layers[layer];
    table.push_back({std::to_string(layer), percent(found.ratio), percent(found.pivotal_share),
                     percent(found.query_share)});
  }
  return table;
}

Table error_table(const Findings& findings) {
  Table table{{"Budget", "B/T", "Policy's error", "Oracle's error", "1 - B/T"}};
  for (const OutputError& error : findings.errors) {
    const double kept = findings.kept_share(error.budget);
    table.push_back({std::to_string(error.budget), percent(kept), percent(error.policy),
                     percent(error.oracle), percent(1 - kept)});
  }
  return table;
}

std::string holders_summary(const Findings& findings) {
  const auto held_by = [&](size_t heads) {
    return static_cast<size_t>(std::ranges::count(findings.holders, heads));
  };
  const size_t all = held_by(findings.kv_heads);
  const size_t none = held_by(0);
  return formatted(
      "Under %s with %zu slots a head, %zu of the %zu tokens end up in all %zu KV heads, %zu in "
      "some and %zu in none.",
      std::string(findings.policy).c_str(), findings.budget, all, findings.tokens,
      findings.kv_heads, findings.tokens - all - none, none);
}

std::string plain_report(const Findings& findings) {
  return aligned(persistence_table(findings)) + '\n' + aligned(error_table(findings)) + '\n' +
         holders_summary(findings) + '\n';
}

std::string json_report(const Findings& findings) {
  Json json = {{"tokens", findings.tokens},
               {"policy", findings.policy},
               {"budget", findings.budget},
               {"kv_heads", findings.kv_heads}};
  for (const Persistence& layer : findings.layers) {
    json["layers"].push_back({{"persistence", layer.ratio},
                              {"pivotal_share", layer.pivotal_share},
                              {"query_share", layer.query_share}});
  }
  for (const OutputError& error : findings.errors) {
    json["errors"].push_back({{"budget", error.budget},
                              {"kept_share", findings.kept_share(error.budget)},
                              {"policy", error.policy},
                              {"oracle", error.oracle}});
  }
  for (const AttentionMap& map : findings.maps) json["maps"].push_back(json_of(map));
  json["holders"] = findings.holders;
  return json.dump() + '\n';
}

}  // namespace shears
