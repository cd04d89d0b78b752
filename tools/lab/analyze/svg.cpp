#include "tools/lab/analyze/svg.h"

#include "tools/lab/analyze/markup.h"

namespace shears {

Svg::Svg(std::string_view title, double height) {
  text_ = formatted(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%g" viewBox="0 0 %g %g" )"
      R"(role="img" aria-label="%s" font-family="Helvetica,Arial,sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-size="15" font-weight="bold" fill="%s">%s</text>
)",
      kWidth, height, kWidth, height, escaped(title).c_str(), colors::kInk, escaped(title).c_str());
}

void Svg::label(Spot at, std::string_view text, Anchor anchor, const char* color) {
  constexpr const char* kAnchors[] = {"start", "middle", "end"};
  text_ += formatted("<text x=\"%.4g\" y=\"%.1f\" text-anchor=\"%s\" fill=\"%s\">%s</text>\n", at.x,
                     at.y, kAnchors[static_cast<size_t>(anchor)], color, escaped(text).c_str());
}

void Svg::stroke(const std::string& path, const char* color, double width, bool dashed) {
  text_ += formatted("<path d=\"%s\" fill=\"none\" stroke=\"%s\" stroke-width=\"%g\"%s/>\n",
                     path.c_str(), color, width, dashed ? R"( stroke-dasharray="5 4")" : "");
}

void Svg::dot(Spot at, const char* color) {
  text_ += formatted("<circle cx=\"%.4g\" cy=\"%.4g\" r=\"3\" fill=\"%s\"/>\n", at.x, at.y, color);
}

std::string line_between(Spot from, Spot to) {
  return formatted("M%.1f %.1fL%.1f %.1f", from.x, from.y, to.x, to.y);
}

size_t round_step(size_t range) {
  for (size_t power = 1;; power *= 10) {
    for (const size_t step : {power, 2 * power, 5 * power}) {
      if (range <= 10 * step) return step;
    }
  }
}

}  // namespace shears
