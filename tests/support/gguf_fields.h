// Where each field of a GGUF header lies, and the values that lie at the edges of its type.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>
#include <string>
#include <vector>

#include "runtime/model/gguf.h"

namespace shears {

struct GgufField {
  enum class Kind : uint8_t { integer, real, length };  // The bytes of a string follow its length.

  std::span<std::byte> in(std::span<std::byte> file) const { return file.subspan(offset, size); }
  uint64_t get(std::span<std::byte> file) const {
    uint64_t bits = 0;
    std::memcpy(&bits, in(file).data(), size);
    return bits;
  }
  void set(std::span<std::byte> file, uint64_t bits) const {
    std::memcpy(in(file).data(), &bits, size);
  }

  size_t offset;
  size_t size;
  Kind kind;
};

// In the order of the file, which Gguf::parse() accepts.
inline std::vector<GgufField> gguf_fields(std::span<const std::byte> file) {
  using Kind = GgufField::Kind;
  std::vector<GgufField> fields;
  Cursor cursor(file);
  const auto field = [&](size_t size, Kind kind = Kind::integer) {
    fields.push_back({file.size() - cursor.rest().size(), size, kind});
    uint64_t bits = 0;
    std::memcpy(&bits, cursor.take(size).data(), size);
    if (kind == Kind::length) cursor.take(bits);
    return bits;
  };
  field(4);
  field(4);
  const uint64_t tensors = field(8);
  for (uint64_t entries = field(8); entries > 0; --entries) {
    field(8, Kind::length);
    auto type = static_cast<GgufType>(field(4));
    const bool is_array = type == GgufType::array;
    if (is_array) type = static_cast<GgufType>(field(4));
    const Kind kind = type == GgufType::string                         ? Kind::length
                      : type == GgufType::f32 || type == GgufType::f64 ? Kind::real
                                                                       : Kind::integer;
    for (uint64_t count = is_array ? field(8) : 1; count > 0; --count) field(size_of(type), kind);
  }
  for (uint64_t i = 0; i < tensors; ++i) {
    field(8, Kind::length);
    for (uint64_t rank = field(4); rank > 0; --rank) field(8);
    field(4);
    field(8);
  }
  return fields;
}

template <class Real, class Bits>
std::vector<uint64_t> real_boundaries() {
  using Limits = std::numeric_limits<Real>;
  std::vector<uint64_t> all;
  for (const Real value : {Real{0}, Limits::denorm_min(), Limits::min(), Real{1}, Limits::max(),
                           Limits::infinity(), Limits::quiet_NaN()}) {
    all.insert(all.end(), {std::bit_cast<Bits>(value), std::bit_cast<Bits>(-value)});
  }
  return all;
}

// As bits, for a field that now holds `sound`.
inline std::vector<uint64_t> boundary_values(const GgufField& field, uint64_t sound) {
  if (field.kind == GgufField::Kind::real) {
    return field.size == 4 ? real_boundaries<float, uint32_t>()
                           : real_boundaries<double, uint64_t>();
  }
  const uint64_t sign = uint64_t{1} << (8 * field.size - 1);
  const uint64_t max = 2 * sign - 1;
  // The last is sound again if it is cut to half its bits.
  const uint64_t wrapped = sound + (uint64_t{1} << 4 * field.size);
  return {0, 1, sound - 1, sound + 1, sound / 2, 2 * sound, sign - 1, sign, max - 1, max, wrapped};
}

}  // namespace shears
