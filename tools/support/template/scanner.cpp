// Cuts a template into lexemes.
#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "runtime/base/utf8.h"
#include "tools/support/program/failure.h"
#include "tools/support/template/strings.h"
#include "tools/support/template/syntax.h"

namespace shears::jinja {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_name(char c) { return c == '_' || std::isalnum(c & 0xff) != 0; }

class Scanner {
 public:
  explicit Scanner(std::string_view source) : rest_(source) {}

  std::vector<Lexeme> scan() {
    while (!rest_.empty()) {
      const char tag = scan_text();
      if (tag == '#') skip_comment();
      if (tag == '%' && skip_raw_tag("raw")) {
        scan_raw();
      } else if (tag == '%' || tag == '{') {
        scan_tag(tag);
      }
    }
    add(Lexeme::Kind::end, "");
    return std::move(lexemes_);
  }

 private:
  void add(Lexeme::Kind kind, std::string_view text, Value literal = {}) {
    lexemes_.push_back({kind, line_, std::string(text), std::move(literal)});
  }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<size_t>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) starts_line_ = taken.back() == '\n';
    return taken;
  }
  bool skip(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
  void skip_spaces() { take(rest_.size() - strip(rest_, Ends::start).size()); }
  char at(size_t offset) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  // Takes the text before `tag_start`, and the opening of that tag.
  void take_text_and_opening(size_t tag_start) {
    const bool started_line = starts_line_;
    std::string_view text = take(tag_start);
    const std::string_view opening = take(2);
    if (skip("-")) {
      text = strip(text, Ends::end);
    } else if (!skip("+") && (opening == "{%" || opening == "{#")) {
      const size_t line_start = text.rfind('\n') + 1;
      const bool is_indent = strip(text.substr(line_start), Ends::end).empty();
      if (is_indent && (line_start > 0 || started_line)) text = text.substr(0, line_start);
    }
    if (!text.empty()) add(Lexeme::Kind::text, text);
  }

  // Returns the second character of the tag that follows, if any does.
  char scan_text() {
    size_t start = rest_.find('{');
    while (start != rest_.npos && std::string_view("{%#").find(at(start + 1)) == rest_.npos) {
      start = rest_.find('{', start + 1);
    }
    const char tag = start == rest_.npos ? '\0' : at(start + 1);
    take_text_and_opening(start);
    return tag;
  }

  // With the white space that goes with it.
  bool skip_ending(const std::string& ending) {
    if (skip("-" + ending)) {
      skip_spaces();
    } else if (skip(ending)) {
      if (ending != "}}") skip("\n");
    } else {
      return ending != "}}" && skip("+" + ending);
    }
    return true;
  }

  void skip_comment() {
    const size_t end = rest_.find("#}");
    if (end == rest_.npos) refuse_line(line_, "a comment does not end");
    take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    skip_ending("#}");
  }

  // The size of `name` and its spaces, if they are all that `tag` has before its ending.
  static size_t size_of_lone_name(std::string_view tag, std::string_view name) {
    std::string_view rest = strip(tag, Ends::start);
    if (!rest.starts_with(name)) return 0;
    rest = strip(rest.substr(name.size()), Ends::start);
    return rest.starts_with("%}") || rest.starts_with("-%}") ? tag.size() - rest.size() : 0;
  }

  bool skip_raw_tag(std::string_view name) { return !take(size_of_lone_name(rest_, name)).empty(); }

  void scan_raw() {
    if (!skip("%}")) skip_ending("%}");
    for (size_t end = rest_.find("{%"); end != rest_.npos; end = rest_.find("{%", end + 2)) {
      const size_t name = end + (at(end + 2) == '-' || at(end + 2) == '+' ? 3 : 2);
      if (size_of_lone_name(rest_.substr(name), "endraw") == 0) continue;
      take_text_and_opening(end);
      skip_raw_tag("endraw");
      skip_ending("%}");
      return;
    }
    refuse_line(line_, "'raw' has no 'endraw'");
  }

  void scan_tag(char tag) {
    const std::string ending = tag == '%' ? "%}" : "}}";
    add(Lexeme::Kind::symbol, std::string{'{', tag});
    int open_brackets = 0;
    for (skip_spaces(); open_brackets > 0 || !skip_ending(ending); skip_spaces()) {
      if (rest_.empty()) refuse_line(line_, "a tag has no '" + ending + "'");
      if (at(0) == '\'' || at(0) == '"') {
        scan_string();
      } else if (is_digit(at(0))) {
        scan_number();
      } else if (is_in_name(at(0))) {
        add(Lexeme::Kind::name, take(std::ranges::find_if_not(rest_, is_in_name) - rest_.begin()));
      } else {
        open_brackets += scan_symbol();
      }
    }
    add(Lexeme::Kind::symbol, ending);
  }

  // Returns how many more brackets are open.
  int scan_symbol() {
    constexpr std::string_view kPairs[] = {"==", "!=", "<=", ">=", "//", "**"};
    const char first = at(0);
    const auto is_among = [&](std::string_view set) { return set.find(first) != set.npos; };
    const bool is_pair = std::ranges::count(kPairs, rest_.substr(0, 2)) > 0;
    if (!is_pair && !is_among("+-*/%~[](){}<>=.:|,")) {
      refuse_line(line_, std::string("'") + Printable(pop_character(rest_)).c_str() +
                             "' cannot stand in a tag");
    }
    add(Lexeme::Kind::symbol, take(is_pair ? 2 : 1));
    return is_among("([{") ? 1 : is_among(")]}") ? -1 : 0;
  }

  void scan_number() {
    size_t size = 0;
    // Digits, after a lead of that size.
    const auto scan_part = [&](size_t lead) {
      if (!is_digit(at(size + lead))) return;
      size += lead;
      while (is_digit(at(size)) || (at(size) == '_' && is_digit(at(size + 1)))) ++size;
    };
    scan_part(0);
    const size_t whole = size;
    if (lexemes_.back().text != ".") {  // As in rows.0.1
      if (at(size) == '.') scan_part(1);
      const bool has_sign = at(size + 1) == '-' || at(size + 1) == '+';
      if (at(size) == 'e' || at(size) == 'E') scan_part(has_sign ? 2 : 1);
    }
    std::string digits(take(size));
    std::erase(digits, '_');
    if (size > whole) {
      return add(Lexeme::Kind::literal, "", Value::real(std::strtod(digits.c_str(), nullptr)));
    }
    int64_t value = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc()) {
      refuse_line(line_, "an integer does not fit in 64 bits");
    }
    add(Lexeme::Kind::literal, "", Value::integer(value));
  }

  void scan_string() {
    const size_t first_line = line_;
    const std::string_view quote = take(1);
    std::string text;
    while (!skip(quote)) {
      if (rest_.empty()) refuse_line(first_line, "a string does not end");
      text += skip("\\") ? scan_escape() : std::string(take(1));
    }
    add(Lexeme::Kind::literal, "", Value::string(std::move(text)));
  }

  // What follows a backslash.
  std::string scan_escape() {
    constexpr std::string_view kLetters = "nrtabfv\\'\"";
    constexpr std::string_view kMeanings = "\n\r\t\a\b\f\v\\'\"";
    const char letter = at(0);
    if (const size_t known = kLetters.find(letter); known != kLetters.npos) {
      take(1);
      return {kMeanings[known]};
    }
    if (skip("\n")) return "";
    if (letter == 'N' || (letter & 0x80) != 0) refuse_line(line_, "an escape is not supported");
    const bool is_octal = letter >= '0' && letter <= '7';
    const size_t size = is_octal ? 3 : skip("x") ? 2 : skip("u") ? 4 : skip("U") ? 8 : 0;
    if (size == 0) return "\\";
    uint32_t code = 0;
    const std::string_view digits = rest_.substr(0, size);
    const char* end =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr;
    const bool is_whole = take(end - digits.data()).size() == size || is_octal;
    if (!is_whole || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
      refuse_line(line_, "an escape stands for no character");
    }
    std::array<char, kUtf8Bytes> bytes{};
    return {bytes.data(), write_utf8(code, bytes.data())};
  }

  std::string_view rest_;
  size_t line_ = 1;
  bool starts_line_ = true;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

void refuse_line(size_t line, const std::string& reason) {
  refuse("line " + std::to_string(line) + ": " + reason);
}

std::vector<Lexeme> scan(std::string_view source) {
  const Value newline = Value::string("\n");
  const Value given = Value::string(std::string(source));
  std::string text = replace(replace(given, "\r\n", newline), "\r", newline).text();
  if (text.ends_with('\n')) text.pop_back();
  return Scanner(text).scan();
}

}  // namespace shears::jinja
