// A validating view of a GGUF file: its metadata and its tensors, read in place.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "kernels/weight_types.h"
#include "runtime/base/checked.h"
#include "runtime/base/limits.h"
#include "runtime/base/status.h"

namespace shears {

// The one way to read a file's bytes: a position that cannot pass their end.

static_assert(std::endian::native == std::endian::little, "files are read in place");

// A read past the end yields zero or nothing, and is remembered, so that one test of overran()
// serves a whole record.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(std::span<const std::byte> bytes) : rest_(bytes) {}

  bool overran() const { return overran_; }
  std::span<const std::byte> rest() const { return rest_; }

  std::span<const std::byte> take(Checked count) {
    if (!count.at_most(rest_.size())) {
      overran_ = true;
      rest_ = rest_.last(0);
      return {};
    }
    const std::span<const std::byte> taken = rest_.first(static_cast<size_t>(count.value()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class T>
  T read() {
    T value{};
    const std::span<const std::byte> bytes = take(sizeof(T));
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }

  // A 64-bit length, then that many bytes.
  std::string_view string() {
    const std::span<const std::byte> bytes = take(read<uint64_t>());
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

 private:
  std::span<const std::byte> rest_;
  bool overran_ = false;
};

inline constexpr uint32_t kGgufMagic = 0x46554747;  // "GGUF"
inline constexpr uint32_t kGgufVersion = 3;
inline constexpr uint32_t kGgufBlocksVersion = 2;  // As general.quantization_version states it.
inline constexpr size_t kGgufAlignment = 32;  // Of tensor data, unless general.alignment is set.
inline constexpr size_t kGgufRank = 4;

// The tags of metadata values, as the format numbers them.
enum class GgufType : uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64
};

constexpr bool is_valid(GgufType type) { return type <= GgufType::f64; }
// Both need a valid type. Of a string or an array, the size is that of an empty one.
const char* name_of(GgufType type);
size_t size_of(GgufType type);

using GgufScalar = std::variant<uint64_t, int64_t, double, bool, std::string_view>;

// A key and its value. A value that is no array reads as a list of one.
struct GgufEntry {
  // It leaves `cursor` at the first element.
  static GgufEntry read(Cursor& cursor);
  // Takes the first element off the list, which must not be empty.
  GgufScalar pop();

  std::string_view key;
  bool is_array = false;
  GgufType type = GgufType::u8;  // Of an element.
  uint64_t count = 1;
  Cursor elements;
};

struct GgufTensor {
  // If the rank is too high, the fields after it mean nothing.
  static GgufTensor read(Cursor& cursor);

  // Empty if the kernels lack the type.
  std::optional<WeightType> weight_type() const;
  // Null if even the type's name is unknown.
  const WeightFormat* format() const;
  Checked rows() const { return Checked(dimensions[1]) * dimensions[2] * dimensions[3]; }
  Checked elements() const { return rows() * dimensions[0]; }
  // Zero if the format is unknown.
  Checked bytes() const;

  std::string_view name;
  uint32_t rank = 0;
  std::array<uint64_t, kGgufRank> dimensions = {1, 1, 1, 1};  // Columns come first.
  uint32_t type_id = 0;
  uint64_t offset = 0;  // From the start of the tensor data.
};

// A tensor's dimensions as text, such as "[576, 192]".
class DimensionsText {
 public:
  explicit DimensionsText(const GgufTensor& tensor);
  const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 96> text_{};
};

struct Tensor {
  std::string_view name;
  WeightType type = WeightType::f32;
  size_t columns = 0;  // The first dimension, along which elements are adjacent.
  size_t rows = 0;     // The product of the others.
  std::span<const std::byte> bytes;
};

// The strings of a metadata array. They differ in length, so they can only be read in order.
class GgufStrings {
 public:
  GgufStrings() = default;
  GgufStrings(std::span<const std::byte> bytes, size_t count) : rest_(bytes), count_(count) {}

  size_t size() const { return count_; }
  // Takes the first string off the list, which must not be empty.
  std::string_view pop();

 private:
  std::span<const std::byte> rest_;
  size_t count_ = 0;
};

// The numbers of an array, which may lie at any alignment.
template <class T>
class GgufNumbers {
 public:
  GgufNumbers() = default;
  explicit GgufNumbers(std::span<const std::byte> bytes) : bytes_(bytes) {}

  std::span<const std::byte> bytes() const { return bytes_; }
  size_t size() const { return bytes_.size() / sizeof(T); }
  T operator[](size_t index) const { return Cursor(bytes_.subspan(index * sizeof(T))).read<T>(); }

 private:
  std::span<const std::byte> bytes_;
};
using GgufIntegers = GgufNumbers<int32_t>;
using GgufFloats = GgufNumbers<float>;

class Gguf {
 public:
  // Checks the whole header, so that no later read can leave `file`, which must outlive the result.
  static Result<Gguf> parse(std::span<const std::byte> file);

  bool has(std::string_view key) const;

  // Each fails, naming the key, if it has another type, or is missing and has no fallback.
  Result<uint64_t> integer(std::string_view key, std::optional<uint64_t> fallback = {}) const;
  Result<double> real(std::string_view key, std::optional<double> fallback = {}) const;
  Result<bool> boolean(std::string_view key, std::optional<bool> fallback = {}) const;
  Result<std::string_view> string(std::string_view key,
                                  std::optional<std::string_view> fallback = {}) const;
  Result<GgufStrings> strings(std::string_view key) const;
  Result<GgufIntegers> integers(std::string_view key) const;
  Result<GgufFloats> floats(std::string_view key) const;

  // Fails if the tensor is missing, or has a type that the kernels lack.
  Result<Tensor> tensor(std::string_view name) const;

  // Everything that the file holds, of any type, in order of name.
  uint32_t version() const { return version_; }
  size_t entry_count() const { return entry_count_; }
  GgufEntry entry(size_t index) const;
  std::optional<GgufEntry> find_entry(std::string_view key) const;
  size_t tensor_count() const { return tensor_count_; }
  GgufTensor tensor_record(size_t index) const;
  std::optional<size_t> find_tensor(std::string_view name) const;

 private:
  // The index takes 20 KiB, so a model fills its own in place, and loads on a small stack.
  friend class Model;
  Status load(std::span<const std::byte> file);
  // Adds the tensors of a split model's next file.
  Status add_part(std::span<const std::byte> file);
  size_t parts() const { return part_count_; }

  // The steps of load().
  Status read_preamble(Cursor& cursor);
  Status index_entries(Cursor& cursor);
  Status index_tensors(Cursor& cursor);
  Status check_tensor_data(size_t header_bytes);
  Status sort_by_name(std::span<uint32_t> records, const char* what) const;

  // A record is known by its part, in the high bits, and by where it begins in that.
  static constexpr uint32_t kPartUnit = limits::kHeaderBytes;
  static_assert(uint64_t{kPartUnit} * limits::kParts - 1 <= UINT32_MAX);

  struct Part {
    std::span<const std::byte> file;
    std::span<const std::byte> data;  // What follows the header and its padding.
  };

  std::span<const std::byte> first_file() const { return parts_[0].file; }
  Cursor cursor_at(uint32_t record) const {
    return Cursor(parts_[record / kPartUnit].file.subspan(record % kPartUnit));
  }
  // Both kinds of record begin with their name.
  std::string_view name_at(uint32_t record) const { return cursor_at(record).string(); }
  uint32_t offset_of(const Cursor& cursor) const {
    return static_cast<uint32_t>(cursor.rest().data() - first_file().data());
  }
  std::optional<size_t> find(std::span<const uint32_t> records, std::string_view name) const;

  std::array<Part, limits::kParts> parts_{};
  size_t part_count_ = 0;
  uint32_t version_ = 0;
  size_t entry_count_ = 0;
  size_t tensor_count_ = 0;
  std::array<uint32_t, limits::kMetadataKeys> entries_{};
  std::array<uint32_t, limits::kTensors> tensors_{};
};

// The names of a split model's files, such as model-00002-of-00003.gguf.
struct PartName {
  using Path = std::array<char, 4096>;

  // Empty unless `path` ends so. The result points into it.
  static std::optional<PartName> parse(std::string_view path);
  Status check_count() const;
  // `index` counts from 0.
  Path path_of(size_t index) const;

  std::string_view stem;
  size_t parts;
};

// The leading bytes that are enough to recognise a file.
inline constexpr size_t kSniffBytes = 256;

// These two recognise the files that people mistake for a model. They return what the file is and
// what to do about it, or null if they cannot tell.
//
// The first knows what a failed download leaves in place of a file of any format.
const char* explain_failed_download(std::span<const std::byte> file);
// The second knows those, and other formats that hold models.
const char* explain_not_gguf(std::span<const std::byte> file);

}  // namespace shears
