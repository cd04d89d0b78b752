#include "runtime/text/own_prompt.h"

#include <optional>

namespace shears {
namespace {

// Takes one character, or one backslash escape, off the front of Jinja source that is not empty.
char pop_unescaped(std::string_view& source) {
  const bool escaped = source.size() > 1 && source.front() == '\\';
  const char c = source[escaped ? 1 : 0];
  source.remove_prefix(escaped ? 2 : 1);
  if (!escaped) return c;
  return c == 'n' ? '\n' : c == 't' ? '\t' : c == 'r' ? '\r' : c;
}

// Takes `text` off the front of `source`, if that spells it.
bool consume(std::string_view& source, std::string_view text) {
  std::string_view rest = source;
  for (const char c : text) {
    if (rest.empty() || pop_unescaped(rest) != c) return false;
  }
  source = rest;
  return true;
}

// The characters that would end constant text which starts after `before`: the quote of a string,
// or else anything that may open an expression.
std::string_view terminators(char before) {
  return before == '\'' ? "'" : before == '"' ? "\"" : "'\"{";
}

// Takes constant text off the front of `source`, and returns it if `ending` follows it.
std::optional<std::string_view> constant_before(std::string_view& source, std::string_view ending,
                                                char before) {
  const std::string_view start = source;
  while (!source.empty() && terminators(before).find(source.front()) == std::string_view::npos) {
    const size_t size = start.size() - source.size();
    if (consume(source, ending)) return start.substr(0, size);
    pop_unescaped(source);
  }
  return {};
}

}  // namespace

std::string_view find_own_prompt(std::string_view jinja, const PromptPlace& place) {
  char before = ' ';
  for (size_t found = 0; place.after != nullptr && !jinja.empty();) {
    if (!consume(jinja, place.after)) {
      before = pop_unescaped(jinja);
      continue;
    }
    const std::optional<std::string_view> text = constant_before(jinja, place.before, before);
    if (text && text->starts_with(place.starts_with) && found++ == place.skip) return *text;
  }
  return {};
}

std::string_view unescape_jinja(std::string_view literal, std::span<char> out) {
  size_t size = 0;
  while (!literal.empty()) out[size++] = pop_unescaped(literal);
  return {out.data(), size};
}

}  // namespace shears
