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

// One plane of a tile, and which bits of a code it has.
struct TilePlane {
  std::byte* lines;
  CodePlane form;
  int below;
};

template <class Visit>
void for_each_plane(const CodeMatrix& matrix, size_t slot, Visit visit) {
  const CodePlane high = CodePlane::high(matrix.bits);
  const CodePlane low = CodePlane::low(matrix.bits);
  std::byte* tile =
      matrix.tiles + slot / kTileSlots * code_tile_bytes(matrix.head_size, matrix.bits);
  visit(TilePlane{tile, high, static_cast<int>(low.bits)});
  if (low.bits > 0) visit(TilePlane{tile + high.bytes(matrix.head_size), low, 0});
}

template <class T>
T read_at(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

// A key has four channels in one word of each line.
void put_key(TilePlane plane, size_t slot, const uint8_t* codes, size_t size) {
  const uint32_t mask = plane.form.mask() * 0x01010101U;
  for (size_t field = 0; field < size / 4; ++field) {
    std::byte* bytes = plane.lines + plane.form.line(field) + 4 * slot;
    const int shift = plane.form.shift(field);
    const uint32_t word = (read_at<uint32_t>(bytes) & ~(mask << shift)) |
                          (read_at<uint32_t>(codes + 4 * field) >> plane.below & mask) << shift;
    std::memcpy(bytes, &word, sizeof(word));
  }
}

void add_key(TilePlane plane, size_t slot, uint8_t* codes, size_t size) {
  const uint32_t mask = plane.form.mask() * 0x01010101U;
  for (size_t field = 0; field < size / 4; ++field) {
    const auto word = read_at<uint32_t>(plane.lines + plane.form.line(field) + 4 * slot);
    const uint32_t four = read_at<uint32_t>(codes + 4 * field) |
                          (word >> plane.form.shift(field) & mask) << plane.below;
    std::memcpy(codes + 4 * field, &four, sizeof(four));
  }
}

// A value has one channel in each word of a line. These loops over copies compile to vector code.
using Line = std::array<uint32_t, kTileSlots>;
using LineCodes = std::array<uint8_t, kTileSlots>;

void put_value(TilePlane plane, size_t slot, const uint8_t* codes, size_t size) {
  const auto mask = static_cast<uint32_t>(plane.form.mask());
  for (size_t first = 0; first < size; first += kTileSlots) {
    const size_t field = (first + slot) / 4;
    const int shift = plane.form.shift(field) + static_cast<int>(slot % 4 * 8);
    const auto own = read_at<LineCodes>(codes + first);
    auto line = read_at<Line>(plane.lines + plane.form.line(field));
    for (size_t i = 0; i < kTileSlots; ++i) {
      line[i] = (line[i] & ~(mask << shift)) | (uint32_t{own[i]} >> plane.below & mask) << shift;
    }
    std::memcpy(plane.lines + plane.form.line(field), &line, sizeof(line));
  }
}

void add_value(TilePlane plane, size_t slot, uint8_t* codes, size_t size) {
  const auto mask = static_cast<uint32_t>(plane.form.mask());
  for (size_t first = 0; first < size; first += kTileSlots) {
    const size_t field = (first + slot) / 4;
    const int shift = plane.form.shift(field) + static_cast<int>(slot % 4 * 8);
    const auto line = read_at<Line>(plane.lines + plane.form.line(field));
    auto own = read_at<LineCodes>(codes + first);
    for (size_t i = 0; i < kTileSlots; ++i) {
      own[i] |= static_cast<uint8_t>((line[i] >> shift & mask) << plane.below);
    }
    std::memcpy(codes + first, &own, sizeof(own));
  }
}

}  // namespace

void CodeMatrix::put(size_t slot, const uint8_t* codes) const {
  for_each_plane(*this, slot, [&](const TilePlane& plane) {
    (holds == Holds::keys ? put_key : put_value)(plane, slot % kTileSlots, codes, head_size);
  });
}

void CodeMatrix::get(size_t slot, uint8_t* codes) const {
  std::fill_n(codes, head_size, 0);
  for_each_plane(*this, slot, [&](const TilePlane& plane) {
    (holds == Holds::keys ? add_key : add_value)(plane, slot % kTileSlots, codes, head_size);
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
