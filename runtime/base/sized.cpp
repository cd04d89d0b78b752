#include "runtime/base/sized.h"

#include <algorithm>

#include "runtime/base/limits.h"

namespace shears {

Result<size_t> size_of(const void* theirs, const char* name) {
  if (theirs == nullptr) return fail(Code::bad_argument, "%s is NULL", name);
  const size_t size = *static_cast<const size_t*>(theirs);
  // The minimum would be the size of a pointer, which is an easy slip.
  if (size > sizeof(size_t) && size % sizeof(size_t) == 0 && size <= limits::kStructBytes)
    return size;
  return fail(Code::bad_argument, "%s->size is %zu; set it to the struct's sizeof", name, size);
}

Status read_sized(const void* theirs, std::span<std::byte> ours, const char* name) {
  SHEARS_LET(size, size_of(theirs, name));
  const std::span given(static_cast<const std::byte*>(theirs), size);
  const size_t shared = std::min(size, ours.size());
  if (std::ranges::any_of(given.subspan(shared), [](std::byte b) { return b != std::byte{0}; })) {
    return fail(Code::unsupported, "%s sets a field that Shears %s does not know", name,
                SHEARS_VERSION);
  }
  std::ranges::copy(given.first(shared), ours.begin());
  return {};
}

Status write_sized(std::span<const std::byte> ours, void* theirs, const char* name) {
  SHEARS_LET(size, size_of(theirs, name));
  const std::span fields = std::span(static_cast<std::byte*>(theirs), size).subspan(sizeof(size_t));
  std::ranges::fill(fields, std::byte{0});
  std::ranges::copy(ours.first(std::min(size, ours.size())).subspan(sizeof(size_t)),
                    fields.begin());
  return {};
}

}  // namespace shears
