#include "tools/support/schema/pattern.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "runtime/base/utf8.h"

namespace shears::schema {
namespace {

constexpr size_t kGroupDepth = 32;
constexpr std::string_view kDecimalDigits = "0123456789";

CharSet united(CharSet ranges, const CharSet& more) {
  ranges.insert(ranges.end(), more.begin(), more.end());
  std::ranges::sort(ranges, {}, &CodeRange::low);
  CharSet set;
  for (const CodeRange range : ranges) {
    if (set.empty() || range.low > set.back().high + 1) set.push_back(range);
    set.back().high = std::max(set.back().high, range.high);
  }
  return set;
}

CharSet all_but(const CharSet& set) {
  CharSet others;
  char32_t low = 0;
  for (const CodeRange range : set) {
    if (range.low > low) others.push_back({low, range.low - 1});
    low = range.high + 1;
  }
  if (low <= kLastCode) others.push_back({low, kLastCode});
  return others;
}

CharClass negated(const CharClass& chars) { return {all_but(chars.wide), all_but(chars.narrow)}; }

CharClass class_of(const CharSet& agreed, const CharSet& disputed = {}) {
  return {agreed, united(agreed, disputed)};
}

// Of \d, \w or \s. The first two might take anything from the first digit or letter beyond ASCII.
CharClass named_class(char letter) {
  if (letter == 'd') return class_of({{'0', '9'}}, {{0x660, kLastCode}});
  if (letter == 'w') {
    return class_of({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, {{0xaa, kLastCode}});
  }
  CharSet disputed = {{0x1c, 0x1f}, {0x2000, 0x200a}, {0x2028, 0x2029}};
  for (const char32_t code : {0x85, 0xa0, 0x1680, 0x202f, 0x205f, 0x3000, 0xfeff}) {
    disputed.push_back({code, code});
  }
  return class_of({{'\t', '\r'}, {' ', ' '}}, disputed);
}

bool is_one_code(const CharClass& chars) {
  return chars.wide.size() == 1 && chars.wide[0].low == chars.wide[0].high;
}

class PatternParser {
 public:
  PatternParser(std::string_view pattern, Effort& effort) : rest_(pattern), effort_(effort) {}

  Regex whole() {
    Regex regex = choice(0);
    if (!rest_.empty()) throw PatternFault("a ) with no (");
    return regex;
  }

 private:
  static Regex wrapped(Regex::Kind kind, Regex part) {
    Regex regex = {.kind = kind};
    regex.parts.push_back(std::move(part));
    return regex;
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  bool sees_one_of(std::string_view bytes) const {
    return !rest_.empty() && bytes.find(rest_[0]) != std::string_view::npos;
  }

  Regex choice(size_t depth) {
    if (depth > kGroupDepth) {
      throw PatternFault("groups nested more than " + std::to_string(kGroupDepth) + " deep");
    }
    Regex first = sequence(depth);
    if (!sees_one_of("|")) return first;
    Regex any = wrapped(Regex::Kind::choice, std::move(first));
    while (take("|")) any.parts.push_back(sequence(depth));
    return any;
  }

  Regex sequence(size_t depth) {
    effort_.spend(2 * sizeof(Regex));
    Regex row;
    while (!rest_.empty() && !sees_one_of("|)")) {
      effort_.spend(3 * sizeof(Regex));
      row.parts.push_back(piece(depth));
    }
    return row;
  }

  Regex piece(size_t depth) {
    if (quantifier()) throw PatternFault("a quantifier with nothing to repeat");
    if (take("^")) return {.kind = Regex::Kind::start};
    if (take("$")) return {.kind = Regex::Kind::end};
    if (take("(?=")) return wrapped(Regex::Kind::ahead, group(depth));
    if (take("(?!")) return wrapped(Regex::Kind::not_ahead, group(depth));

    Regex unit = opens_group() ? group(depth) : Regex{.kind = Regex::Kind::chars, .chars = atom()};
    const std::optional<Length> times = quantifier();
    if (!times) return unit;
    take("?");  // A lazy quantifier matches the same strings.
    Regex repeat = wrapped(Regex::Kind::repeat, std::move(unit));
    repeat.times = *times;
    return repeat;
  }

  bool opens_group() {
    if (take("(?<=") || take("(?<!")) throw PatternFault("a lookbehind");
    if (take("(?<") || take("(?P<")) {
      while (!rest_.empty() && !sees_one_of(">()")) rest_.remove_prefix(1);
      if (!take(">")) throw PatternFault("a group's name with no >");
      return true;
    }
    if (take("(?:")) return true;
    if (take("(?")) throw PatternFault("flags, or an unknown kind of group");
    return take("(");
  }

  Regex group(size_t depth) {
    Regex inner = choice(depth + 1);
    if (!take(")")) throw PatternFault("a ( with no )");
    return inner;
  }

  std::optional<Length> quantifier() {
    if (take("*")) return Length{0, kUnbounded};
    if (take("+")) return Length{1, kUnbounded};
    if (take("?")) return Length{0, 1};
    const std::string_view before = rest_;
    if (!take("{")) return std::nullopt;
    const std::optional<size_t> min = count();
    const bool has_comma = take(",");
    const std::optional<size_t> max = has_comma ? count() : min;
    if ((!min && !has_comma) || !take("}")) {
      rest_ = before;  // The brace stands for itself.
      return std::nullopt;
    }
    if (!min) throw PatternFault("a quantifier with no minimum");
    if (max && *max < *min) throw PatternFault("a quantifier whose maximum is below its minimum");
    return Length{*min, max.value_or(kUnbounded)};
  }

  std::optional<size_t> count() {
    if (!sees_one_of(kDecimalDigits)) return std::nullopt;
    size_t number = 0;
    for (; sees_one_of(kDecimalDigits); rest_.remove_prefix(1)) {
      number = 10 * number + (rest_[0] - '0');
      if (number > limits::kAutomatonCount) {
        throw PatternFault("a count above " + std::to_string(limits::kAutomatonCount));
      }
    }
    return number;
  }

  CharClass atom() {
    if (take(".")) return negated(class_of({{'\n', '\n'}}, {{'\r', '\r'}, {0x2028, 0x2029}}));
    if (take("[^")) return negated(bracketed());
    return take("[") ? bracketed() : single();
  }

  CharClass bracketed() {
    if (take("]")) throw PatternFault("a class that starts with ]");
    CharClass all;
    while (!take("]")) {
      const CharClass more = class_range();
      effort_.spend(64 + 16 * (all.narrow.size() + all.wide.size()));
      all = {united(all.narrow, more.narrow), united(all.wide, more.wide)};
    }
    return all;
  }

  CharClass class_range() {
    CharClass first = class_member();
    if (!is_one_code(first) || rest_.starts_with("-]") || !take("-")) return first;
    const CharClass last = class_member();
    if (!is_one_code(last)) throw PatternFault("a range that ends in a class");
    if (last.wide[0].low < first.wide[0].low) throw PatternFault("a range that runs backwards");
    return class_of({{first.wide[0].low, last.wide[0].low}});
  }

  CharClass class_member() {
    if (rest_.empty()) throw PatternFault("a [ with no ]");
    if (take("[:")) throw PatternFault("a POSIX class");
    return take("\\b") ? class_of({{'\b', '\b'}}) : single();
  }

  // A character, or an escape.
  CharClass single() {
    const bool is_escape = take("\\");
    if (rest_.empty()) throw PatternFault("a backslash at its end");
    const Utf8Char next = read_utf8(rest_);
    rest_.remove_prefix(next.size);
    char32_t code = next.code;
    if (is_escape) {
      if (code == 'd' || code == 'w' || code == 's') return named_class(static_cast<char>(code));
      if (code == 'D' || code == 'W' || code == 'S') {
        return negated(named_class(static_cast<char>(code - 'A' + 'a')));
      }
      code = escaped_code(code);
    }
    return class_of({{code, code}});
  }

  char32_t escaped_code(char32_t code) {
    if (code == 'x' || code == 'u') return hex_code(code == 'x' ? 2 : 4);
    if (code == '0' && !sees_one_of(kDecimalDigits)) return 0;
    if ((code >= '1' && code <= '9') || code == 'k') throw PatternFault("a backreference");
    if (code != '0' && ((code | 0x20) < 'a' || (code | 0x20) > 'z')) return code;
    const auto letter = static_cast<char>(code);
    const size_t control = std::string_view("tnvfr").find(letter);
    if (control == std::string_view::npos)
      throw PatternFault(std::string("the escape \\") + letter);
    return static_cast<char32_t>('\t' + control);
  }

  char32_t hex_code(size_t size) {
    const std::string_view digits = rest_.substr(0, size);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    if (static_cast<size_t>(end - digits.data()) != size) {
      throw PatternFault("an escape with too few hex digits");
    }
    if (code >= 0xd800 && code <= 0xdfff) throw PatternFault("a surrogate");
    rest_.remove_prefix(size);
    return code;
  }

  std::string_view rest_;
  Effort& effort_;
};

}  // namespace

bool contains(const CharSet& set, char32_t code) {
  const auto range = std::ranges::lower_bound(set, code, {}, &CodeRange::high);
  return range != set.end() && range->low <= code;
}

Regex parse_pattern(std::string_view pattern, Effort& effort) {
  return PatternParser(pattern, effort).whole();
}

}  // namespace shears::schema
