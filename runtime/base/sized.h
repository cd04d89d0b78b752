// The structs of the C APIs, which grow from one version to the next.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/base/status.h"

namespace shears {

// A caller's struct starts with its size, and may be of an older or a newer version than ours.
//
// Reading leaves the fields that it lacks as they are, and refuses any that we lack unless they are
// zero. Writing fills the fields that both have, and zeroes the caller's others.
Result<size_t> size_of(const void* theirs, const char* name);
Status read_sized(const void* theirs, std::span<std::byte> ours, const char* name);
Status write_sized(std::span<const std::byte> ours, void* theirs, const char* name);

template <class Struct>
Status read_struct(const Struct* theirs, Struct& ours, const char* name) {
  return read_sized(theirs, std::as_writable_bytes(std::span(&ours, 1)), name);
}

template <class Struct>
Status write_struct(const Struct& ours, Struct* theirs, const char* name) {
  return write_sized(std::as_bytes(std::span(&ours, 1)), theirs, name);
}

}  // namespace shears
