// The frame of a saved state: a magic, a version, tagged sections of fields, and a checksum.
// Version 1 has no tags, and its fields simply follow each other. docs/state.md describes both.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runtime/base/assert.h"
#include "runtime/base/hash.h"
#include "runtime/base/status.h"
#include "runtime/base/system/input_descriptor.h"
#include "runtime/base/system/new_file.h"

namespace shears {

static_assert(std::endian::native == std::endian::little, "fields are written as they lie");

// Four letters. A reader may pass over a section that it does not know only if the first is small.
struct SectionTag {
  consteval SectionTag(const char* name) : letters{name[0], name[1], name[2], name[3]} {}
  std::array<char, 4> letters;
};

// A field's type is always named, since that of a variable may differ between machines.
class StateWriter {
 public:
  // Only its owner can read the file.
  Status open(const char* path);
  // Writes the checksum, syncs, and renames the file into place.
  Status finish();

  // Calls `put_fields()` twice, the first time only to measure them.
  template <class PutFields>
  void put_section(SectionTag tag, PutFields put_fields) {
    SHEARS_ASSERT(!measures());
    measured_ = 0;
    put_fields();
    const uint64_t bytes = *std::exchange(measured_, std::nullopt);
    put<decltype(tag.letters)>(tag.letters);
    put<uint64_t>(bytes);
    put_fields();
  }
  // While it does, only the size of what is put matters.
  bool measures() const { return measured_.has_value(); }

  void put_bytes(std::span<const std::byte> bytes);
  template <class T>
  void put(std::type_identity_t<T> value) {
    put_bytes(std::as_bytes(std::span(&value, 1)));
  }
  // A count of 32 bits, and the elements.
  template <class T>
  void put_list(std::span<const std::type_identity_t<T>> list) {
    put<uint32_t>(static_cast<uint32_t>(list.size()));
    put_bytes(std::as_bytes(list));
  }

 private:
  NewFile file_;
  Hash checksum_;
  std::optional<uint64_t> measured_;
};

// The fields are read twice, by the same code: first only to check them, and then to apply them.
// So a file that is refused changes nothing. The first failure is kept, and later reads give zeros.
class StateReader {
 public:
  // Checks the frame. The error does not repeat `path`.
  Status open(const char* path);
  // The same for a state in memory, but it reads no more of that than it is asked for, and so
  // leaves the checksum unchecked.
  Status view(std::span<const std::byte> file);
  uint32_t version() const { return version_; }
  // Goes back to the first field, to apply them.
  void start_applying();
  bool applies() const { return applying_ && ok(); }

  // Ends a section, and begins the next that is not to be passed over, which must have this tag.
  void begin_section(SectionTag tag);
  // Ends a section, and says whether the next has this tag. If so, it begins that one.
  bool begin_section_if(SectionTag tag);
  // Ends the last one.
  void finish();
  // For fields that are read more than once. Offsets count from the start of the file.
  uint64_t offset() const { return size_ - left_; }
  void seek(uint64_t offset);

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }
  void refuse(const Status& status);
  // For what no writer could have written.
  void require(bool holds, const char* what);

  // They fill `bytes` whether it applies or not.
  void get_bytes(std::span<std::byte> bytes);
  template <class T>
  T get() {
    T value{};
    get_bytes(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }
  template <class T>
  T get_up_to(uint64_t max, const char* what) {
    const T value = get<T>();
    require(value <= max, what);
    return ok() ? value : 0;
  }
  size_t get_count(size_t max, const char* what) { return get_up_to<uint32_t>(max, what); }
  template <class Enum>
  Enum get_enum(Enum last, const char* what) {
    return static_cast<Enum>(get_up_to<uint8_t>(static_cast<uint8_t>(last), what));
  }
  std::string_view get_text(std::span<char> room, const char* what);

  // Reads a list of elements that are all `sound`, and gives their count. They go into `room` only
  // if it applies.
  template <class T, class Sound>
  size_t load_list(std::span<T> room, const char* what, Sound sound) {
    const size_t count = get_count(room.size(), what);
    for (size_t i = 0; i < count; ++i) {
      const T element = get<T>();
      require(sound(element), what);
      if (applies()) room[i] = element;
    }
    return count;
  }

 private:
  Status begin();
  void check_start();
  void check_sum();
  void pass_optional_sections(std::optional<SectionTag> wanted = std::nullopt);

  InputDescriptor file_;
  uint64_t size_ = 0;  // Without the checksum.
  uint64_t left_ = 0;
  uint32_t version_ = 0;
  uint64_t section_end_ = 0;
  bool applying_ = false;
  Status status_;
  std::array<std::byte, 1 << 14> buffer_;
  std::span<const std::byte> filled_;    // The bytes of the file that end at next_offset_,
  std::span<const std::byte> buffered_;  // and those of them that are yet to be read.
  uint64_t next_offset_ = 0;
};

}  // namespace shears
