// The hashes by which the hub names files, in lower-case hex.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace shears {

enum class HashKind {
  sha256,    // Of a large (LFS) file.
  git_blob,  // Of any other: SHA-1 over a header with its size, and its bytes.
};

std::string hash_of_bytes(std::string_view bytes, HashKind kind);
// It reads the file in pieces.
std::string hash_of_file(const std::filesystem::path& path, HashKind kind);

}  // namespace shears
