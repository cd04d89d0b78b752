#include "runtime/model/gguf_records.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace shears {
namespace {

struct ValueFormat {
  const char* name;
  size_t bytes;
};

// Indexed by GgufType.
constexpr ValueFormat kValueFormats[] = {
    {"uint8", 1},  {"int8", 1},    {"uint16", 2},  {"int16", 2},  {"uint32", 4},
    {"int32", 4},  {"float32", 4}, {"bool", 1},    {"string", 8}, {"array", 12},
    {"uint64", 8}, {"int64", 8},   {"float64", 8},
};

// Tensor types that the kernels lack. They are listed so that errors can name them, and so that
// files that hold them can be checked and shown.
constexpr WeightFormat kForeignFormats[] = {
    {"q8_1", 9, 32, 36},      {"q2_K", 10, 256, 84},    {"q3_K", 11, 256, 110},
    {"q8_K", 15, 256, 292},   {"iq2_xxs", 16, 256, 66}, {"iq2_xs", 17, 256, 74},
    {"iq3_xxs", 18, 256, 98}, {"iq1_s", 19, 256, 50},   {"iq3_s", 21, 256, 110},
    {"iq2_s", 22, 256, 82},   {"iq4_xs", 23, 256, 136}, {"i8", 24, 1, 1},
    {"i16", 25, 1, 2},        {"i32", 26, 1, 4},        {"i64", 27, 1, 8},
    {"f64", 28, 1, 8},        {"iq1_m", 29, 256, 56},   {"tq1_0", 34, 256, 54},
    {"tq2_0", 35, 256, 66},   {"mxfp4", 39, 32, 17},    {"q4_0_4_4", 31, 32, 18},
    {"q4_0_4_8", 32, 32, 18}, {"q4_0_8_8", 33, 32, 18},
};

}  // namespace

const char* name_of(GgufType type) { return kValueFormats[static_cast<size_t>(type)].name; }
size_t size_of(GgufType type) { return kValueFormats[static_cast<size_t>(type)].bytes; }

GgufEntry GgufEntry::read(Cursor& cursor) {
  GgufEntry entry;
  entry.key = cursor.string();
  entry.type = cursor.read<GgufType>();
  entry.is_array = entry.type == GgufType::array;
  if (entry.is_array) {
    entry.type = cursor.read<GgufType>();
    entry.count = cursor.read<uint64_t>();
  }
  entry.elements = cursor;
  return entry;
}

GgufScalar GgufEntry::pop() {
  --count;
  // clang-format off
  switch (type) {
    case GgufType::u8:      return uint64_t{elements.read<uint8_t>()};
    case GgufType::u16:     return uint64_t{elements.read<uint16_t>()};
    case GgufType::u32:     return uint64_t{elements.read<uint32_t>()};
    case GgufType::u64:     return elements.read<uint64_t>();
    case GgufType::i8:      return int64_t{elements.read<int8_t>()};
    case GgufType::i16:     return int64_t{elements.read<int16_t>()};
    case GgufType::i32:     return int64_t{elements.read<int32_t>()};
    case GgufType::i64:     return elements.read<int64_t>();
    case GgufType::f32:     return double{elements.read<float>()};
    case GgufType::f64:     return elements.read<double>();
    case GgufType::boolean: return elements.read<uint8_t>() != 0;
    default:                return elements.string();
  }
  // clang-format on
}

GgufTensor GgufTensor::read(Cursor& cursor) {
  GgufTensor tensor;
  tensor.name = cursor.string();
  tensor.rank = cursor.read<uint32_t>();
  if (tensor.rank > kGgufRank) return tensor;
  for (size_t i = 0; i < tensor.rank; ++i) tensor.dimensions[i] = cursor.read<uint64_t>();
  tensor.type_id = cursor.read<uint32_t>();
  tensor.offset = cursor.read<uint64_t>();
  return tensor;
}

std::optional<WeightType> GgufTensor::weight_type() const {
  for (size_t i = 0; i < kWeightTypes; ++i) {
    if (kWeightFormats[i].gguf_id == type_id) return static_cast<WeightType>(i);
  }
  return {};
}

const WeightFormat* GgufTensor::format() const {
  if (const std::optional<WeightType> type = weight_type()) return &format_of(*type);
  for (const WeightFormat& foreign : kForeignFormats) {
    if (foreign.gguf_id == type_id) return &foreign;
  }
  return nullptr;
}

Checked GgufTensor::bytes() const {
  const WeightFormat* known = format();
  if (known == nullptr) return 0;
  return rows() * (dimensions[0] / known->block_columns) * known->block_bytes;
}

DimensionsText::DimensionsText(const GgufTensor& tensor) {
  const size_t rank = std::clamp<size_t>(tensor.rank, 1, kGgufRank);
  size_t used = 0;
  for (size_t i = 0; i < rank; ++i) {
    used += std::snprintf(&text_[used], text_.size() - used, "%s%" PRIu64 "%s", i == 0 ? "[" : ", ",
                          tensor.dimensions[i], i + 1 == rank ? "]" : "");
  }
}

}  // namespace shears
