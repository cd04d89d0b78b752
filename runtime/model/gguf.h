// A validating view of a GGUF file: its metadata and its tensors, read in place.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/weight_types.h"
#include "runtime/base/limits.h"
#include "runtime/base/status.h"
#include "runtime/model/gguf_records.h"

namespace shears {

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

}  // namespace shears
