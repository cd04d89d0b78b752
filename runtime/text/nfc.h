// Keeps a growing text in Unicode's Normalization Form C. Its tables take 21 KiB, where those of a
// Unicode library would add a fifth to a static program.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/base/utf8.h"

namespace shears {

// A call changes no more than this much of the text's end. So a run of more combining marks than
// the 30 of Unicode's stream-safe text is put in order only in pieces.
inline constexpr size_t kNfcCharacters = 32;
inline constexpr size_t kNfcBytes = kNfcCharacters * kUtf8Bytes;

// The first `size` bytes of `buffer` are in NFC but for their last character, which may be
// unfinished. This makes them all so, and returns their new size. `buffer` has kNfcBytes to spare.
size_t compose_end(std::span<char> buffer, size_t size);

}  // namespace shears
