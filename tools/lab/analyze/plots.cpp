// The findings as pictures in SVG.
#include "tools/lab/analyze/report.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "tools/lab/analyze/markup.h"

namespace shears {
namespace {

namespace colors {
constexpr const char* kInk = "#1e293b";
constexpr const char* kMuted = "#64748b";
constexpr const char* kRule = "#e2e8f0";
constexpr const char* kTeal = "#0f766e";
constexpr const char* kOrange = "#d9650b";
}  // namespace colors

// In pixels from the top left, or on a chart's axes.
struct Spot {
  double x;
  double y;
};

// Which part of a label stands at its spot.
enum class Anchor { start, middle, end };

// A picture in SVG, of fixed width and on white, that stands alone or inside a page.
class Svg {
 public:
  static constexpr double kWidth = 760;

  // The title takes the first 30 pixels.
  Svg(std::string_view title, double height) {
    text_ = formatted(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%g" viewBox="0 0 %g %g" )"
        R"(role="img" aria-label="%s" font-family="Helvetica,Arial,sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-size="15" font-weight="bold" fill="%s">%s</text>
)",
        kWidth, height, kWidth, height, escaped(title).c_str(), colors::kInk,
        escaped(title).c_str());
  }

  // `at` is on the baseline.
  void label(Spot at, std::string_view text, Anchor anchor = Anchor::start,
             const char* color = colors::kMuted) {
    constexpr const char* kAnchors[] = {"start", "middle", "end"};
    text_ +=
        formatted("<text x=\"%.4g\" y=\"%.1f\" text-anchor=\"%s\" fill=\"%s\">%s</text>\n", at.x,
                  at.y, kAnchors[static_cast<size_t>(anchor)], color, escaped(text).c_str());
  }

  // `path` is in SVG's own notation.
  void stroke(const std::string& path, const char* color, double width, bool dashed = false) {
    text_ += formatted("<path d=\"%s\" fill=\"none\" stroke=\"%s\" stroke-width=\"%g\"%s/>\n",
                       path.c_str(), color, width, dashed ? R"( stroke-dasharray="5 4")" : "");
  }

  void dot(Spot at, const char* color) {
    text_ +=
        formatted("<circle cx=\"%.4g\" cy=\"%.4g\" r=\"3\" fill=\"%s\"/>\n", at.x, at.y, color);
  }

  std::string finish() const { return text_ + "</svg>\n"; }

 private:
  std::string text_;
};

std::string line_between(Spot from, Spot to) {
  return formatted("M%.1f %.1fL%.1f %.1f", from.x, from.y, to.x, to.y);
}

// The least of 1, 2, 5, 10, 20, ... that cuts `range` into at most 10 parts.
size_t round_step(size_t range) {
  for (size_t power = 1;; power *= 10) {
    for (const size_t step : {power, 2 * power, 5 * power}) {
      if (range <= 10 * step) return step;
    }
  }
}

struct Series {
  std::string name;
  const char* color;
  std::vector<Spot> points{};  // None is negative. One whose y is NaN leaves a gap.
  bool dashed = false;         // If not, each point has a dot.
};

// Lines with a legend. The y axis is in percent, from 0 to 100 or as far as the points go.
struct LineChart {
  std::string title;
  std::string x_name;
  size_t x_end;  // At least 1.
  const char* x_unit;
  std::vector<Series> series;

  std::string svg() const;
};

constexpr double kHeight = 380;
constexpr double kLegendY = 48;
constexpr double kLegendCharacter = 6;  // The width of an average one.
constexpr Spot kOrigin{56, kHeight - 48};
constexpr Spot kFarCorner{Svg::kWidth - 28, 72};

struct Axes {
  size_t x_end;
  size_t y_end;

  Spot place(Spot point) const {
    return {std::lerp(kOrigin.x, kFarCorner.x, point.x / static_cast<double>(x_end)),
            std::lerp(kOrigin.y, kFarCorner.y, point.y / static_cast<double>(y_end))};
  }
};

size_t y_end_of(const std::vector<Series>& all) {
  double max = 100;
  for (const Series& series : all) {
    for (const Spot& point : series.points) {
      if (std::isfinite(point.y)) max = std::max(max, point.y);
    }
  }
  return static_cast<size_t>(std::ceil(max));
}

void draw_axes(Svg& svg, const Axes& axes, const LineChart& chart) {
  for (size_t y = 0; y <= axes.y_end; y += round_step(2 * axes.y_end)) {
    const Spot at = axes.place({0, static_cast<double>(y)});
    svg.stroke(line_between(at, {kFarCorner.x, at.y}), y == 0 ? colors::kMuted : colors::kRule, 1);
    svg.label({at.x - 8, at.y + 4}, formatted("%zu%%", y), Anchor::end);
  }
  for (size_t x = 0; x <= axes.x_end; x += round_step(axes.x_end)) {
    const Spot at = axes.place({static_cast<double>(x), 0});
    svg.label({at.x, at.y + 18}, formatted("%zu%s", x, chart.x_unit), Anchor::middle);
  }
  svg.label({std::lerp(kOrigin.x, kFarCorner.x, 0.5), kHeight - 10}, chart.x_name, Anchor::middle);
}

void draw_series(Svg& svg, const Axes& axes, const Series& series) {
  std::string path;
  bool joined = false;
  for (const Spot& point : series.points) {
    const bool present = std::isfinite(point.y);
    if (present) {
      const Spot at = axes.place(point);
      path += formatted("%c%.4g %.4g", joined ? 'L' : 'M', at.x, at.y);
      if (!series.dashed) svg.dot(at, series.color);
    }
    joined = present;
  }
  svg.stroke(path, series.color, 2, series.dashed);
}

std::string LineChart::svg() const {
  Svg picture(title, kHeight);
  const Axes axes{x_end, y_end_of(series)};
  draw_axes(picture, axes, *this);
  double x = 12;
  for (const Series& one : series) {
    draw_series(picture, axes, one);
    picture.stroke(line_between({x, kLegendY}, {x + 23, kLegendY}), one.color, 2, one.dashed);
    picture.label({x + 29, kLegendY + 4}, one.name, Anchor::start, colors::kInk);
    x += 48 + kLegendCharacter * static_cast<double>(one.name.size());
  }
  return picture.finish();
}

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
    if (!found.is_measured()) continue;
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
