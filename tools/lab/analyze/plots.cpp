#include "tools/lab/analyze/plots.h"

#include <algorithm>

#include "tools/lab/analyze/line_chart.h"
#include "tools/lab/analyze/markup.h"

namespace shears {
namespace {

// An attention map is a strip, with a cell for each token or, in a long text, for each pixel.
constexpr double kStripLeft = 104;
constexpr size_t kStripPixels = 592;
constexpr double kStripHeight = 13;
constexpr double kStripPitch = 15;
constexpr double kHeadGap = 10;
constexpr double kFirstStripY = 80;
constexpr const char* kSeenColor = "#eef2f6";

// A cell takes the last shade that any of its tokens earns.
struct Shade {
  float times_even;
  const char* color;
};
constexpr Shade kShades[] = {{1, "#7fd6c8"}, {4, "#16a394"}, {16, "#0b3f3b"}};

double x_of(size_t part, size_t whole) { return kStripLeft + kStripPixels * fraction(part, whole); }

// The path through the cells in which a token has more than `threshold`.
std::string cells_above(const AttentionMap& map, float threshold, size_t tokens, double y) {
  const size_t cells = std::min(tokens, kStripPixels);
  std::vector<bool> above(cells + 1);
  for (size_t token = 0; token <= map.position; ++token) {
    if (map.attention[token] > threshold)
      above[static_cast<size_t>(uint64_t{token} * cells / tokens)] = true;
  }
  std::string path;
  for (size_t cell = 0; cell <= cells; ++cell) {
    const bool before = cell > 0 && above[cell - 1];
    if (above[cell] && !before) path += formatted("M%.4g %g", x_of(cell, cells), y);
    if (before && !above[cell]) path += formatted("H%.4g", x_of(cell, cells));
  }
  return path;
}

void draw_strip(Svg& svg, const AttentionMap& map, size_t tokens, double y) {
  svg.label({kStripLeft - 6, y + 4}, std::to_string(map.position), Anchor::end);
  svg.stroke(line_between({kStripLeft, y}, {x_of(map.position + 1, tokens), y}), kSeenColor,
             kStripHeight);
  for (const Shade& shade : kShades) {
    const float threshold = shade.times_even * even_attention(map.position);
    svg.stroke(cells_above(map, threshold, tokens, y), shade.color, kStripHeight);
  }
  svg.label({Svg::kWidth - 12, y + 4},
            formatted("%.1f%%", 100 * fraction(map.pivotal().size(), map.position + 1)),
            Anchor::end);
}

void draw_key(Svg& svg) {
  constexpr double kY = 46;
  double x = 12;
  for (const Shade& shade : kShades) {
    svg.stroke(line_between({x, kY}, {x + kStripHeight, kY}), shade.color, kStripHeight);
    svg.label({x + 19, kY + 4}, formatted("above %g/t", shade.times_even), Anchor::start,
              colors::kInk);
    x += 96;
  }
  svg.label({kStripLeft - 6, kFirstStripY - 12}, "query", Anchor::end);
  svg.label({Svg::kWidth - 12, kFirstStripY - 12}, "pivotal", Anchor::end);
}

}  // namespace

std::string attention_plot(const Findings& findings) {
  const std::vector<AttentionMap>& maps = findings.maps;
  const auto opens_head = [&](size_t i) { return i == 0 || maps[i].head != maps[i - 1].head; };
  std::vector<double> ys{kFirstStripY};
  for (size_t i = 1; i < maps.size(); ++i) {
    ys.push_back(ys.back() + kStripPitch + (opens_head(i) ? kHeadGap : 0));
  }

  Svg svg(formatted("Where the heads of layer %zu look", maps.front().layer), ys.back() + 54);
  draw_key(svg);
  for (size_t i = 0; i < maps.size(); ++i) {
    if (opens_head(i)) {
      svg.label({12, ys[i] + 4}, formatted("head %zu", maps[i].head), Anchor::start, colors::kInk);
    }
    draw_strip(svg, maps[i], findings.tokens, ys[i]);
  }
  for (size_t token = 0; token <= findings.tokens; token += round_step(findings.tokens)) {
    svg.label({x_of(token, findings.tokens), ys.back() + 24}, std::to_string(token),
              Anchor::middle);
  }
  svg.label({x_of(1, 2), ys.back() + 44}, "Position of the token looked at", Anchor::middle);
  return svg.finish();
}

std::string persistence_plot(const Findings& findings) {
  Series ratio{"Persistence ratio", colors::kTeal};
  Series pivotal{"Pivotal in the first half", colors::kOrange};
  Series for_one{"Pivotal for one query", colors::kMuted};
  for (size_t layer = 0; layer < findings.layers.size(); ++layer) {
    const Persistence& found = findings.layers[layer];
    const auto x = static_cast<double>(layer);
    ratio.points.push_back({x, 100 * found.ratio});
    pivotal.points.push_back({x, 100 * found.pivotal_share});
    for_one.points.push_back({x, 100 * found.query_share});
  }
  return LineChart{.title = "Persistence of importance",
                   .x_name = "Layer",
                   .x_end = std::max<size_t>(findings.layers.size() - 1, 1),
                   .x_unit = "",
                   .series = {ratio, pivotal, for_one}}
      .svg();
}

std::string error_plot(const Findings& findings) {
  Series policy{"Policy: " + std::string(findings.policy), colors::kTeal};
  Series oracle{"Oracle: each query's best B", colors::kOrange};
  const Series theorem{"1 − B/T", colors::kMuted, {{0, 100}, {100, 0}}, true};
  for (const OutputError& error : findings.errors) {
    const double x = 100 * findings.kept_share(error.budget);
    policy.points.push_back({x, 100 * error.policy});
    oracle.points.push_back({x, 100 * error.oracle});
  }
  return LineChart{
      .title = "Relative error of attention outputs",
      .x_name = formatted("B/T: the budget, as a share of %zu tokens", findings.tokens),
      .x_end = 100,
      .x_unit = "%",
      .series = {policy, oracle, theorem}}
      .svg();
}

}  // namespace shears
