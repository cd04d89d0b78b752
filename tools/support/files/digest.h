// The one place that computes a SHA. OpenSSL is loaded when the first is begun, and each function
// throws Failure if it does not work.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace shears {

enum class HashKind {
  sha256,    // The hub names a large (LFS) file by it,
  git_blob,  // and any other by SHA-1 over a header with its size, and its bytes.
};

// A SHA-256 stands for a text, since nobody can make up another text with the same.
using Digest = std::array<uint8_t, 32>;

class Digester {
 public:
  explicit Digester(HashKind kind = HashKind::sha256);

  void add_bytes(std::string_view bytes);
  // The same, but where one part ends and the next begins counts too.
  Digester& add(std::string_view part);
  // A SHA-1 is followed by zeros.
  Digest finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

inline Digest digest_of(std::string_view text) { return Digester().add(text).finish(); }

// Both give lower-case hex. The file is read in pieces.
std::string hash_of_bytes(std::string_view bytes, HashKind kind);
std::string hash_of_file(const std::filesystem::path& path, HashKind kind);

}  // namespace shears
