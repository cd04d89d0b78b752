// Stands for a text. It is a SHA-256, so no client can make up another text with the same.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

struct evp_md_ctx_st;

namespace shears {

using Digest = std::array<uint8_t, 32>;

// Each function throws Failure if OpenSSL does not work.
class Digester {
 public:
  Digester();

  // Where one part ends and the next begins counts too.
  Digester& add(std::string_view part);
  Digest finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

inline Digest digest_of(std::string_view text) { return Digester().add(text).finish(); }

}  // namespace shears
