// What every function of the C API does at its edge: errors, pointers, texts and growing structs.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "runtime/base/status.h"
#include "runtime/include/shears.h"
#include "runtime/text/encoder.h"

namespace shears {

shears_code report(const Status& status, shears_error* error);

// Runs `work`, which returns a Status, and reports it.
template <class Work>
shears_code reporting(shears_error* error, Work work) {
  return report(work(), error);
}

Status require(const void* pointer, const char* name);
Status check_flags(size_t flags, size_t known);

struct GivenText {
  std::string_view text;
  Controls controls;
};
Result<GivenText> given_text(const char* text, size_t length, unsigned flags);
Result<std::span<const Token>> given_tokens(const shears_token* tokens, size_t count);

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
