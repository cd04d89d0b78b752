#include "runtime/model/gguf.h"

#include <algorithm>
#include <charconv>
#include <cinttypes>
#include <cstdio>

#include "runtime/base/limits.h"
#include "runtime/base/status.h"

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
    {"q8_1", 9, 32, 36},      {"q8_K", 15, 256, 292},   {"iq2_xxs", 16, 256, 66},
    {"iq2_xs", 17, 256, 74},  {"iq3_xxs", 18, 256, 98}, {"iq1_s", 19, 256, 50},
    {"iq3_s", 21, 256, 110},  {"iq2_s", 22, 256, 82},   {"i8", 24, 1, 1},
    {"i16", 25, 1, 2},        {"i32", 26, 1, 4},        {"i64", 27, 1, 8},
    {"f64", 28, 1, 8},        {"iq1_m", 29, 256, 56},   {"tq1_0", 34, 256, 54},
    {"tq2_0", 35, 256, 66},   {"mxfp4", 39, 32, 17},    {"q4_0_4_4", 31, 32, 18},
    {"q4_0_4_8", 32, 32, 18}, {"q4_0_8_8", 33, 32, 18},
};

Status missing(const char* what, std::string_view name) {
  return fail(Code::bad_file, "the %s %s is missing", what, Printable(name).c_str());
}

Status wrong_type(const GgufEntry& entry, const char* expected) {
  return fail(Code::bad_file, "%s has the type %s%s; expected %s", Printable(entry.key).c_str(),
              entry.is_array ? "array of " : "", name_of(entry.type), expected);
}

template <class T>
Result<T> read_scalar(const Gguf& gguf, std::string_view key, std::optional<T> fallback,
                      const char* expected) {
  std::optional<GgufEntry> entry = gguf.find_entry(key);
  if (!entry) return fallback ? Result<T>(*fallback) : missing("key", key);
  if (entry->is_array) return wrong_type(*entry, expected);
  const GgufScalar scalar = entry->pop();
  if (const T* value = std::get_if<T>(&scalar)) return *value;
  if constexpr (std::is_same_v<T, uint64_t>) {
    if (const int64_t* value = std::get_if<int64_t>(&scalar)) {
      if (*value >= 0) return static_cast<uint64_t>(*value);
      return fail(Code::bad_file, "%s is %" PRId64 "; expected 0 or more", Printable(key).c_str(),
                  *value);
    }
  }
  return wrong_type(*entry, expected);
}

Result<GgufEntry> find_array(const Gguf& gguf, std::string_view key,
                             std::initializer_list<GgufType> types, const char* expected) {
  const std::optional<GgufEntry> entry = gguf.find_entry(key);
  if (!entry) return missing("key", key);
  if (entry->is_array && std::ranges::count(types, entry->type) > 0) return *entry;
  return wrong_type(*entry, expected);
}

template <class T>
Result<GgufNumbers<T>> read_numbers(const Gguf& gguf, std::string_view key,
                                    std::initializer_list<GgufType> types, const char* expected) {
  SHEARS_LET(array, find_array(gguf, key, types, expected));
  return GgufNumbers<T>(array.elements.take(Checked(array.count) * sizeof(T)));
}

Status unsupported_type(const GgufTensor& tensor) {
  const WeightFormat* format = tensor.format();
  return fail(
      Code::unsupported,
      "%s has the type %s (number %" PRIu32
      "); Shears runs %s. Get a Q8_0 or Q4_K_M file, or convert the model's Hugging Face folder",
      Printable(tensor.name).c_str(), format != nullptr ? format->name : "unknown", tensor.type_id,
      NameList(kWeightFormats, &WeightFormat::name).c_str());
}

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

std::string_view GgufStrings::pop() {
  Cursor cursor(rest_);
  const std::string_view first = cursor.string();
  rest_ = cursor.rest();
  --count_;
  return first;
}

bool Gguf::has(std::string_view key) const { return find_entry(key).has_value(); }

Result<uint64_t> Gguf::integer(std::string_view key, std::optional<uint64_t> fallback) const {
  return read_scalar(*this, key, fallback, "an integer");
}

Result<double> Gguf::real(std::string_view key, std::optional<double> fallback) const {
  return read_scalar(*this, key, fallback, "a float");
}

Result<bool> Gguf::boolean(std::string_view key, std::optional<bool> fallback) const {
  return read_scalar(*this, key, fallback, "a bool");
}

Result<std::string_view> Gguf::string(std::string_view key,
                                      std::optional<std::string_view> fallback) const {
  return read_scalar(*this, key, fallback, "a string");
}

Result<GgufStrings> Gguf::strings(std::string_view key) const {
  SHEARS_LET(array, find_array(*this, key, {GgufType::string}, "an array of strings"));
  return GgufStrings(array.elements.rest(), static_cast<size_t>(array.count));
}

Result<GgufIntegers> Gguf::integers(std::string_view key) const {
  return read_numbers<int32_t>(*this, key, {GgufType::i32, GgufType::u32},
                               "an array of 32-bit integers");
}

Result<GgufFloats> Gguf::floats(std::string_view key) const {
  return read_numbers<float>(*this, key, {GgufType::f32}, "an array of 32-bit floats");
}

Result<Tensor> Gguf::tensor(std::string_view name) const {
  const std::optional<size_t> index = find_tensor(name);
  if (!index) return missing("tensor", name);
  const GgufTensor record = tensor_record(*index);
  const std::optional<WeightType> type = record.weight_type();
  if (!type) return unsupported_type(record);
  Cursor data(parts_[tensors_[*index] / kPartUnit].data);
  data.take(record.offset);
  return Tensor{.name = record.name,
                .type = *type,
                .columns = static_cast<size_t>(record.dimensions[0]),
                .rows = static_cast<size_t>(record.rows().value()),
                .bytes = data.take(record.bytes())};
}

GgufEntry Gguf::entry(size_t index) const {
  Cursor cursor = cursor_at(entries_[index]);
  return GgufEntry::read(cursor);
}

std::optional<GgufEntry> Gguf::find_entry(std::string_view key) const {
  const std::optional<size_t> index = find({entries_.data(), entry_count_}, key);
  return index ? std::optional(entry(*index)) : std::nullopt;
}

GgufTensor Gguf::tensor_record(size_t index) const {
  Cursor cursor = cursor_at(tensors_[index]);
  return GgufTensor::read(cursor);
}

std::optional<size_t> Gguf::find_tensor(std::string_view name) const {
  return find({tensors_.data(), tensor_count_}, name);
}

std::optional<size_t> Gguf::find(std::span<const uint32_t> records, std::string_view name) const {
  const auto found = std::ranges::lower_bound(records, name, {},
                                              [this](uint32_t record) { return name_at(record); });
  if (found == records.end() || name_at(*found) != name) return {};
  return static_cast<size_t>(found - records.begin());
}

std::optional<PartName> PartName::parse(std::string_view path) {
  constexpr std::string_view kEnding = "-#####-of-#####.gguf";
  if (path.size() < kEnding.size() || path.size() >= sizeof(Path)) return {};
  PartName name{path.substr(0, path.size() - kEnding.size()), 0};
  const std::string_view ending = path.substr(name.stem.size());
  for (size_t i = 0; i < kEnding.size(); ++i) {
    const bool is_digit = ending[i] >= '0' && ending[i] <= '9';
    if (kEnding[i] == '#' ? !is_digit : ending[i] != kEnding[i]) return {};
  }
  std::from_chars(&ending[kEnding.rfind('-') + 1], &ending.back(), name.parts);
  return name.parts > 1 ? std::optional(name) : std::nullopt;
}

Status PartName::check_count() const {
  if (parts <= limits::kParts) return {};
  return fail(Code::unsupported, "the model is split into %zu parts; the limit is %zu", parts,
              limits::kParts);
}

PartName::Path PartName::path_of(size_t index) const {
  Path path{};
  std::snprintf(path.data(), path.size(), "%.*s-%05zu-of-%05zu.gguf", static_cast<int>(stem.size()),
                stem.data(), index + 1, parts);
  return path;
}

}  // namespace shears
