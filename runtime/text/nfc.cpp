#include "runtime/text/nfc.h"

#include <algorithm>
#include <array>
#include <cstdint>

namespace shears {
namespace {

#include "runtime/text/nfc_tables.inc"

constexpr int kCodeBits = 21;
constexpr uint64_t kCodeMask = (1 << kCodeBits) - 1;
constexpr char32_t kFirstMark = 0x300;  // No character below it changes what precedes it.
constexpr size_t kMaxParts = 4;

uint8_t class_of(char32_t code) {
  return static_cast<uint8_t>(*(std::ranges::upper_bound(kClassRuns, code << 8 | 0xffU) - 1));
}

// Hangul syllables follow a rule, and have no rows in the table.
char32_t compose_hangul(char32_t first, char32_t second) {
  constexpr char32_t kSyllable = 0xac00;
  constexpr char32_t kLeads = 19;
  constexpr char32_t kVowels = 21;
  constexpr char32_t kTails = 28;  // The first is none.
  const char32_t lead = first - 0x1100;
  const char32_t vowel = second - 0x1161;
  const char32_t tail = second - 0x11a7;
  if (lead < kLeads && vowel < kVowels) return kSyllable + (lead * kVowels + vowel) * kTails;
  const char32_t syllable = first - kSyllable;
  const bool is_open = syllable < kLeads * kVowels * kTails && syllable % kTails == 0;
  return is_open && tail > 0 && tail < kTails ? first + tail : 0;
}

// Zero if the two make no character.
char32_t compose(char32_t first, char32_t second) {
  const uint64_t parts = uint64_t{first} << kCodeBits | second;
  const auto parts_of = [](uint16_t row) {
    return kDecompositions[row] & (kCodeMask << kCodeBits | kCodeMask);
  };
  const uint16_t* row = std::ranges::lower_bound(kCompositions, parts, {}, parts_of);
  if (row == std::end(kCompositions) || parts_of(*row) != parts)
    return compose_hangul(first, second);
  return static_cast<char32_t>(kDecompositions[*row] >> 2 * kCodeBits);
}

// A few characters, taken apart and with their marks in order.
class Parts {
 public:
  void add(char32_t code) {
    const uint64_t* row =
        std::ranges::lower_bound(kDecompositions, uint64_t{code} << 2 * kCodeBits);
    if (row == std::end(kDecompositions) || *row >> 2 * kCodeBits != code) return insert(code);
    add(static_cast<char32_t>(*row >> kCodeBits & kCodeMask));
    if ((*row & kCodeMask) != 0) add(static_cast<char32_t>(*row & kCodeMask));
  }

  std::span<const char32_t> composed() {
    size_t kept = 0;
    size_t starter = SIZE_MAX;
    for (const char32_t code : std::span(codes_).first(size_)) {
      const bool reaches =
          starter < kept && (starter + 1 == kept || class_of(codes_[kept - 1]) < class_of(code));
      if (const char32_t whole = reaches ? compose(codes_[starter], code) : 0) {
        codes_[starter] = whole;
        continue;
      }
      if (class_of(code) == 0) starter = kept;
      codes_[kept++] = code;
    }
    return std::span(codes_).first(kept);
  }

 private:
  void insert(char32_t code) {
    const uint8_t own = class_of(code);
    size_t at = size_++;
    for (; own != 0 && at > 0 && class_of(codes_[at - 1]) > own; --at) codes_[at] = codes_[at - 1];
    codes_[at] = code;
  }

  std::array<char32_t, kNfcCharacters * kMaxParts> codes_;
  size_t size_ = 0;
};

// Takes the last character off `text`. Zero, with nothing taken, unless there is a whole one.
char32_t pop_character(std::string_view& text) {
  size_t size = 1;
  if (text.empty()) return 0;
  while (size < std::min(text.size(), kUtf8Bytes) &&
         is_utf8_continuation(text[text.size() - size])) {
    ++size;
  }
  const Utf8Char last = read_utf8(text.substr(text.size() - size));
  if (!last.whole() || last.size != size || last.code == 0) return 0;
  text.remove_suffix(size);
  return last.code;
}

}  // namespace

size_t compose_end(std::span<char> buffer, size_t size) {
  // The last character, and those before it as far as one that is no mark.
  std::string_view before(buffer.data(), size);
  std::array<char32_t, kNfcCharacters> backwards;
  backwards[0] = pop_character(before);
  if (backwards[0] < kFirstMark) return size;
  size_t count = 1;
  while (count < backwards.size() && (backwards[count] = pop_character(before)) != 0) {
    if (class_of(backwards[count++]) == 0) break;
  }

  Parts parts;
  while (count > 0) parts.add(backwards[--count]);
  size = before.size();
  for (const char32_t code : parts.composed()) size += write_utf8(code, &buffer[size]);
  return size;
}

}  // namespace shears
