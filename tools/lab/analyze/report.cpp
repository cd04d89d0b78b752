#include "tools/lab/analyze/report.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/lab/analyze/markup.h"
#include "tools/support/files/json.h"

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

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { max-width: 760px; margin: 3em auto; padding: 0 1em; color: #1e293b; background: #fff;
       font: 16px/1.55 Helvetica, Arial, sans-serif }
h1 { margin: 0; font-size: 1.9em; line-height: 1.2 }
h1 + p, summary { color: #64748b }
h2 { margin: 2.2em 0 0; font-size: 1.25em }
svg { display: block; max-width: 100%; height: auto; border-radius: 8px;
      box-shadow: 0 0 0 1px #e2e8f0 }
details { margin-top: .8em; font-size: .9em }
summary { cursor: pointer }
table { margin: .5em auto; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em 1em; border-bottom: 1px solid #e2e8f0; text-align: right }
.text { font: 16px/1.7 Georgia, serif; white-space: pre-wrap; overflow-wrap: anywhere }
.key span { padding: .2em .9em; font-size: .9em; white-space: nowrap }
.text span, .key span { background: rgb(20 184 166 / calc(var(--shade) * .8));
                        print-color-adjust: exact }
.gone { color: #8592a6 }
i::before { content: "\21B5"; font-size: .8em; font-style: normal; color: #64748b }
</style>
)";

constexpr const char* kAboutMaps = R"(<h2>Attention at several positions</h2>
<p>Each strip is one query. It sees t tokens, so an even spread would give each 1/t, and those that
get more are <em>pivotal</em>. Marks that line up within a head are tokens that it comes back to.</p>
)";

constexpr const char* kAboutPersistence = R"(<h2>Do the same tokens stay important?</h2>
<p>Take the tokens of the first half that are pivotal for some query of the second. The
<em>persistence ratio</em> is the share of them that were pivotal in the first half already. Tokens
drawn at random would score the orange line, so only the gap above it is evidence.</p>
)";

constexpr const char* kAboutErrors = R"(<h2>What a budget costs</h2>
<p>How far a layer's attention output moves when each head has B slots and exact inputs, over the
second half of the text. The <em>oracle</em> gives every query the B tokens that it scores highest,
as Theorem 4.1 of the Scissorhands paper assumes. That theorem's bound has the factor
1 − B/T, but is for a simpler model, so the dashed line shows a shape and is not a limit.</p>
)";

std::string folded(const Table& table) {
  std::string html = "<details><summary>The numbers</summary><table>\n";
  for (const std::vector<std::string>& row : table) {
    const char* tag = &row == &table.front() ? "th" : "td";
    html += "<tr>";
    for (const std::string& cell : row) {
      html += formatted("<%s>%s</%s>", tag, escaped(cell).c_str(), tag);
    }
    html += "</tr>\n";
  }
  return html + "</table></details>\n";
}

// Most old tokens stay in only a few heads, and the square root tells those apart.
std::string shade(double held) {
  return held == 0 ? R"(class="gone")" : formatted(R"(style="--shade:%.2f")", std::sqrt(held));
}

std::string shade_key() {
  std::string html = R"(<p class="key">Held by )";
  for (const double held : {0.0, 0.05, 0.2, 0.5, 1.0}) {
    html += formatted("<span %s>%g%%</span>", shade(held).c_str(), 100 * held);
  }
  return html + " of the heads. Point at a token for its count.</p>\n";
}

// A line feed has no width to shade, so the style sheet draws an arrow before it.
std::string with_line_marks(std::string_view text) {
  std::string html;
  for (const char byte : text) {
    if (byte == '\n') html += "<i></i>";
    html += byte;
  }
  return html;
}

std::string shaded_text(const Findings& findings, std::span<const std::string_view> pieces) {
  const std::vector<std::string> texts = escaped_pieces(pieces);
  std::string html = R"(<div class="text" lang="" dir="auto">)";
  for (size_t token = 0; token < texts.size(); ++token) {
    if (texts[token].empty()) continue;
    const size_t holders = findings.holders[token];
    html += formatted(R"(<span %s title="token %zu, in %zu of %zu heads">%s</span>)",
                      shade(fraction(holders, findings.kv_heads)).c_str(), token, holders,
                      findings.kv_heads, with_line_marks(texts[token]).c_str());
  }
  return html + "</div>\n";
}

}  // namespace

Table persistence_table(const Findings& findings) {
  Table table{{"Layer", "Persistence", "Pivotal in the first half", "Pivotal for one query"}};
  for (size_t layer = 0; layer < findings.layers.size(); ++layer) {
    const Persistence& found = findings.layers[layer];
    if (!found.is_measured()) continue;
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
  return dump_json(json) + '\n';
}

std::string html_page(const Findings& findings, const Subject& subject) {
  const std::string what = escaped(subject.model) +
                           formatted(" on %zu tokens of ", findings.tokens) + escaped(subject.text);
  std::string html = kHead;
  html += "<title>" + what + "</title>\n";
  html += "<h1>What attention keeps</h1>\n<p>" + what + "</p>\n";
  html += kAboutMaps + attention_plot(findings);
  html += kAboutPersistence + persistence_plot(findings) + folded(persistence_table(findings));
  html += kAboutErrors + error_plot(findings) + folded(error_table(findings));
  html += "<h2>What the cache holds at the end</h2>\n<p>" + holders_summary(findings) + "</p>\n";
  html += shade_key() + shaded_text(findings, subject.pieces);
  return html + "</html>\n";
}

}  // namespace shears
