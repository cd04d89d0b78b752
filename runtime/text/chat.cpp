#include "runtime/text/chat.h"

#include <algorithm>
#include <cstdio>

#include "runtime/text/own_prompt.h"

namespace shears {
namespace {

constexpr const char* kMonths[] = {"January",   "February", "March",    "April",
                                   "May",       "June",     "July",     "August",
                                   "September", "October",  "November", "December"};

std::string_view prompt_source(const Vocabulary& vocabulary, const ChatFormat* format) {
  return format == nullptr ? "" : find_own_prompt(vocabulary.chat_template(), format->own_prompt);
}

}  // namespace

Chat::Chat(Arena& arena, const Vocabulary& vocabulary, const ChatFormat* format)
    : format_(format),
      bos_(vocabulary.adds_bos() || (format != nullptr && format->needs_bos) ? vocabulary.bos()
                                                                             : kNoToken),
      prompt_bytes_(arena.take<char>(prompt_source(vocabulary, format).size())) {}

void Chat::build(const Vocabulary& vocabulary, const Tokenizer& tokenizer,
                 std::chrono::system_clock::time_point now) {
  own_prompt_ = unescape_jinja(prompt_source(vocabulary, format_), prompt_bytes_);
  if (vocabulary.bos() != kNoToken) bos_text_ = tokenizer.tokens().text(vocabulary.bos());
  if (vocabulary.eos() != kNoToken) eos_text_ = tokenizer.tokens().text(vocabulary.eos());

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
  const size_t size = markup.starts_with('{') ? markup.find('}') + 1 : markup.find('{');
  const std::string_view piece = markup.substr(0, size);
  markup.remove_prefix(piece.size());
  if (piece == "{bos}") return bos_text_;
  if (piece == "{eos}") return eos_text_;
  if (piece == "{date}") return date_.data();
  return piece == "{short_date}" ? short_date_.data() : piece;
}

}  // namespace shears
