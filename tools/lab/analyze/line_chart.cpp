#include "tools/lab/analyze/line_chart.h"

#include <algorithm>
#include <cmath>

#include "tools/lab/analyze/markup.h"

namespace shears {
namespace {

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

}  // namespace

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

}  // namespace shears
