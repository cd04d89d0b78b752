#include "runtime/text/chat.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "runtime/text/chat_format.h"

namespace shears {
namespace {

// Reads a model's own system prompt out of the source of its Jinja template.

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

// The prompt as the source spells it, or empty.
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

// Resolves the backslash escapes of a Jinja string into `out`, which is at least as long.
std::string_view unescape_jinja(std::string_view literal, std::span<char> out) {
  size_t size = 0;
  while (!literal.empty()) out[size++] = pop_unescaped(literal);
  return {out.data(), size};
}

constexpr const char* kMonths[] = {"January",   "February", "March",    "April",
                                   "May",       "June",     "July",     "August",
                                   "September", "October",  "November", "December"};

size_t bytes_to_keep(std::string_view jinja, const ChatFormat* format) {
  if (format == nullptr) return 0;
  return format->is_given ? format->text_bytes()
                          : find_own_prompt(jinja, format->own_prompt).size();
}

Token bos_of(const Vocabulary& vocabulary, const ChatFormat* format) {
  const bool has_bos = vocabulary.adds_bos() || (format != nullptr && format->needs_bos);
  return has_bos ? vocabulary.bos() : kNoToken;
}

}  // namespace

Chat::Chat(Arena& arena, const Vocabulary& vocabulary, const ChatFormat* format)
    : Chat(arena, vocabulary.chat_template(), format, bos_of(vocabulary, format)) {}

Chat::Chat(Arena& arena, std::string_view jinja, const ChatFormat* format, Token bos)
    : bos_(bos), bytes_(arena.take<char>(bytes_to_keep(jinja, format))) {
  if (format != nullptr) format_ = *format;
}

void Chat::build(const Vocabulary& vocabulary, const Tokenizer& tokenizer) {
  const auto text = [&](Token token) {
    return token == kNoToken ? "" : tokenizer.tokens().text(token);
  };
  build(vocabulary.chat_template(), text(vocabulary.bos()), text(vocabulary.eos()),
        std::chrono::system_clock::now());
}

void Chat::build(std::string_view jinja, std::string_view bos_text, std::string_view eos_text,
                 Time now) {
  if (!format_) return;
  if (format_->is_given) {
    char* next = bytes_.data();
    return format_->for_each_text([&](const char*& text) {
      const char* given = std::exchange(text, next);
      next = std::copy_n(given, std::strlen(given) + 1, next);
    });
  }
  own_prompt_ = unescape_jinja(find_own_prompt(jinja, format_->own_prompt), bytes_);
  bos_text_ = bos_text;
  eos_text_ = eos_text;

  const std::chrono::year_month_day today(std::chrono::floor<std::chrono::days>(now));
  const auto write = [&](Date& date, int letters) {
    std::snprintf(date.data(), date.size(), "%02u %.*s %d", static_cast<unsigned>(today.day()),
                  letters, kMonths[static_cast<unsigned>(today.month()) - 1],
                  static_cast<int>(today.year()));
  };
  write(date_, 9);
  write(short_date_, 3);
}

std::string_view Chat::pop_markup(std::string_view& markup) const {
  if (format_->is_given) return std::exchange(markup, {});
  const size_t size = markup.starts_with('{') ? markup.find('}') + 1 : markup.find('{');
  const std::string_view piece = markup.substr(0, size);
  markup.remove_prefix(piece.size());
  if (piece == "{bos}") return bos_text_;
  if (piece == "{eos}") return eos_text_;
  if (piece == "{date}") return date_.data();
  return piece == "{short_date}" ? short_date_.data() : piece;
}

}  // namespace shears
