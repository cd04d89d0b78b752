// The records of a GGUF header as a file stores them, whether or not Shears can use them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include "kernels/weight_types.h"
#include "runtime/base/checked.h"
#include "runtime/model/cursor.h"

namespace shears {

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

}  // namespace shears
