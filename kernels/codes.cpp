// Writing and reading one coarse vector. It is the same plain code on every CPU.
#include "kernels/codes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "kernels/kernels.h"

namespace shears {
namespace {

using CodeBytes = std::array<uint8_t, kMaxHeadSize>;

// Levels are even, and reach to a vector's greatest magnitude. The fewest bits do better to clip
// it: their step is at most this many times its root mean square.
constexpr float kClippedStep = 0.586F;
// Rounding shrinks a vector a little, and this makes up for it.
constexpr float kCodeGains[kCodeWidths] = {1.04F, 1.01F, 1, 1};

// Calls `visit(Word{}, bytes, shift, channel)` for each four bytes of a plane that hold a part of
// the slot's vector, of which a key has all four and a value only one.
template <size_t PlaneBits, class Visit>
void for_each_word(const CodeMatrix& matrix, std::byte* plane, size_t slot, Visit visit) {
  constexpr CodePlane kPlane{PlaneBits};
  const size_t within = slot % kTileSlots;
  if (matrix.holds == CodeMatrix::Holds::keys) {
    for (size_t field = 0; field < matrix.head_size / 4; ++field) {
      visit(uint32_t{}, plane + kPlane.line(field) + 4 * within, kPlane.shift(field), 4 * field);
    }
    return;
  }
  for (size_t first = 0; first < matrix.head_size; first += kTileSlots) {
    const size_t field = (first + within) / 4;
    std::byte* line = plane + kPlane.line(field) + within % 4;
    for (size_t column = 0; column < kTileSlots; ++column) {
      visit(uint8_t{}, line + 4 * column, kPlane.shift(field), first + column);
    }
  }
}

// The same for both planes: `visit(Word{}, bytes, shift, channel, mask, bits below the plane)`.
template <class Visit>
void for_each_field(const CodeMatrix& matrix, size_t slot, Visit visit) {
  std::byte* plane =
      matrix.tiles + slot / kTileSlots * code_tile_bytes(matrix.head_size, matrix.bits);
  size_t below = matrix.bits;
  for (const CodePlane each : {CodePlane::high(matrix.bits), CodePlane::low(matrix.bits)}) {
    below -= each.bits;
    const auto in_plane = [&](auto word, std::byte* bytes, int shift, size_t channel) {
      visit(word, bytes, shift, channel, each.mask() * 0x01010101U, below);
    };
    if (each.bits == 4) for_each_word<4>(matrix, plane, slot, in_plane);
    if (each.bits == 2) for_each_word<2>(matrix, plane, slot, in_plane);
    if (each.bits == 1) for_each_word<1>(matrix, plane, slot, in_plane);
    plane += each.bytes(matrix.head_size);
  }
}

template <class Word>
uint32_t word_at(const void* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

template <class Word>
void set_word(void* bytes, uint32_t value) {
  const auto word = static_cast<Word>(value);
  std::memcpy(bytes, &word, sizeof(word));
}

}  // namespace

void CodeMatrix::put(size_t slot, const uint8_t* codes) const {
  for_each_field(*this, slot,
                 [&]<class Word>(Word, std::byte* bytes, int shift, size_t channel, uint32_t mask,
                                 size_t below) {
                   const uint32_t bits_in = word_at<Word>(codes + channel) >> below & mask;
                   set_word<Word>(bytes,
                                  (word_at<Word>(bytes) & ~(mask << shift)) | bits_in << shift);
                 });
}

void CodeMatrix::get(size_t slot, uint8_t* codes) const {
  std::fill_n(codes, head_size, 0);
  for_each_field(*this, slot,
                 [&]<class Word>(Word, std::byte* bytes, int shift, size_t channel, uint32_t mask,
                                 size_t below) {
                   const uint32_t bits_out = word_at<Word>(bytes) >> shift & mask;
                   set_word<Word>(codes + channel,
                                  word_at<Word>(codes + channel) | bits_out << below);
                 });
}

void CodeMatrix::write(size_t slot, const float* vector) const {
  constexpr size_t kRun = 4;  // Independent sums, so that it compiles to vector code.
  std::array<float, kRun> squares{};
  std::array<float, kRun> peaks{};
  for (size_t first = 0; first < head_size; first += kRun) {
    for (size_t i = 0; i < kRun; ++i) {
      const float square = vector[first + i] * vector[first + i];
      squares[i] += square;
      peaks[i] = square > peaks[i] ? square : peaks[i];
    }
  }
  const float power =
      (squares[0] + squares[1] + squares[2] + squares[3]) / static_cast<float>(head_size);
  const auto half = static_cast<float>(1 << (bits - 1));
  float step = std::sqrt(std::ranges::max(peaks)) / half;
  if (bits == kMinCodeBits) step = std::min(step, std::sqrt(power) * kClippedStep);
  const float gain = kCodeGains[bits - kMinCodeBits];
  scales[slot] = to_minifloat(step * gain);

  const float factor = gain / to_float(scales[slot]);
  const float last = 2 * half - 1;
  CodeBytes codes;
  for (size_t first = 0; first < head_size; first += kTileSlots) {
    for (size_t i = 0; i < kTileSlots; ++i) {
      const float level = vector[first + i] * factor + half;
      const float above = level > 0 ? level : 0;  // NaN fails this.
      codes[first + i] = static_cast<uint8_t>(static_cast<int32_t>(above < last ? above : last));
    }
  }
  put(slot, codes.data());
}

void CodeMatrix::read(size_t slot, float* vector) const {
  CodeBytes codes;
  get(slot, codes.data());
  decode_codes(codes.data(), head_size, bits, scales[slot], vector);
}

void decode_codes(const uint8_t* codes, size_t size, size_t bits, Minifloat scale, float* vector) {
  const float zero = static_cast<float>(1 << (bits - 1)) - 0.5F;
  for (size_t i = 0; i < size; ++i) {
    vector[i] = (static_cast<float>(codes[i]) - zero) * to_float(scale);
  }
}

}  // namespace shears
