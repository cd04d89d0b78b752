// A picture in SVG, of fixed width and on white, that stands alone or inside a page.
#pragma once

#include <string>
#include <string_view>

namespace shears {

namespace colors {
inline constexpr const char* kInk = "#1e293b";
inline constexpr const char* kMuted = "#64748b";
inline constexpr const char* kRule = "#e2e8f0";
inline constexpr const char* kTeal = "#0f766e";
inline constexpr const char* kOrange = "#d9650b";
}  // namespace colors

// In pixels from the top left, or on a chart's axes.
struct Spot {
  double x;
  double y;
};

// Which part of a label stands at its spot.
enum class Anchor { start, middle, end };

class Svg {
 public:
  static constexpr double kWidth = 760;

  // The title takes the first 30 pixels.
  Svg(std::string_view title, double height);

  // `at` is on the baseline.
  void label(Spot at, std::string_view text, Anchor anchor = Anchor::start,
             const char* color = colors::kMuted);
  // `path` is in SVG's own notation.
  void stroke(const std::string& path, const char* color, double width, bool dashed = false);
  void dot(Spot at, const char* color);

  std::string finish() const { return text_ + "</svg>\n"; }

 private:
  std::string text_;
};

// The path of a straight line.
std::string line_between(Spot from, Spot to);

// The least of 1, 2, 5, 10, 20, ... that cuts `range` into at most 10 parts.
size_t round_step(size_t range);

}  // namespace shears
