#include "runtime/model/gguf.h"

#include <algorithm>
#include <cinttypes>

#include "runtime/model/name_list.h"

namespace shears {
namespace {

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

}  // namespace shears
