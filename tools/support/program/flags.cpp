#include "tools/support/program/flags.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <sstream>

#include "runtime/base/status.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

std::string quoted(const std::string& text) {
  return std::string("'") + Printable(text).c_str() + "'";
}

std::string shortest(float value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

size_t parse_count(const std::string& text, size_t min, size_t max) {
  const auto limit = static_cast<int64_t>(std::min<uint64_t>(max, INT64_MAX));
  return static_cast<size_t>(parse_integer(text, static_cast<int64_t>(min), limit));
}

}  // namespace

int64_t parse_integer(const std::string& text, int64_t min, int64_t max) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc() && stop == end && value >= min && value <= max) return value;
  const std::string range = max == INT64_MAX
                                ? "of at least " + std::to_string(min)
                                : "from " + std::to_string(min) + " to " + std::to_string(max);
  throw UsageError(quoted(text) + " is not a whole number " + range);
}

uint64_t parse_bytes(const std::string& text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, std::chars_format::fixed);
  std::string unit(stop, end);
  for (char& c : unit) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));

  double scale = unit.empty() || unit == "B" ? 1 : 0;
  double power = 1;
  for (const std::string prefix : {"K", "M", "G", "T"}) {
    power *= 1024;
    if (unit == prefix || unit == prefix + "B" || unit == prefix + "IB") scale = power;
  }
  const double bytes = value * scale;
  if (error == std::errc() && bytes >= 1 && bytes < 0x1p63) return static_cast<uint64_t>(bytes);
  throw UsageError(quoted(text) + " is not a size such as 64M, 1.5G or 1000000");
}

void unescape(std::string& text) {
  constexpr std::string_view kLetters = "nrt'\"\\";
  constexpr std::string_view kMeanings = "\n\r\t'\"\\";
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    const size_t letter = text[i] == '\\' ? kLetters.find(text[i + 1]) : std::string::npos;
    if (letter != std::string::npos) text.replace(i, 2, 1, kMeanings[letter]);
  }
}

void Flags::custom(std::string names, std::string value_name, std::string help,
                   std::function<void(const std::string&)> set, bool repeats) {
  flags_.push_back({std::move(names), std::move(value_name), std::move(help), section_,
                    std::move(set), repeats});
}

void Flags::toggle(std::string names, bool& target, std::string help) {
  custom(std::move(names), "", std::move(help), [&target](const std::string&) { target = true; });
}

void Flags::text(std::string names, std::string value_name, std::string& target, std::string help) {
  if (!target.empty()) help += " (default: " + target + ")";
  custom(std::move(names), std::move(value_name), std::move(help),
         [&target](const std::string& value) { target = value; });
}

void Flags::text(std::string names, std::string value_name, std::optional<std::string>& target,
                 std::string help) {
  custom(std::move(names), std::move(value_name), std::move(help),
         [&target](const std::string& value) { target = value; });
}

void Flags::count(std::string names, size_t& target, size_t min, size_t max, std::string help) {
  help += " (default: " + std::to_string(target) + ")";
  custom(std::move(names), "N", std::move(help),
         [=, &target](const std::string& value) { target = parse_count(value, min, max); });
}

void Flags::count(std::string names, std::optional<size_t>& target, size_t min, size_t max,
                  std::string help) {
  custom(std::move(names), "N", std::move(help),
         [=, &target](const std::string& value) { target = parse_count(value, min, max); });
}

std::vector<std::string> Flags::split_at_commas(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text + ",");
  for (std::string part; std::getline(stream, part, ',');) parts.push_back(part);
  return parts;
}

void Flags::counts(const std::string& names, std::vector<size_t>& target, std::string help) {
  if (target.size() == 1) help += " (default: " + std::to_string(target[0]) + ")";
  list(names, "N", target, help,
       [](const std::string& part) { return parse_count(part, 0, INT32_MAX); });
}

void Flags::real(std::string names, float& target, float min, float max, std::string help) {
  help += " (default: " + shortest(target) + ")";
  custom(std::move(names), "X", std::move(help), [=, &target](const std::string& value) {
    const char* end = value.data() + value.size();
    const auto [stop, error] = std::from_chars(value.data(), end, target);
    if (error == std::errc() && stop == end && target >= min && target <= max) return;
    throw UsageError(quoted(value) + " is not a number from " + shortest(min) + " to " +
                     shortest(max));
  });
}

}  // namespace shears
