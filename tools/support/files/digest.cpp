#include "tools/support/files/digest.h"

#include <openssl/evp.h>

#include <fstream>
#include <vector>

#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/late_library.h"

namespace shears {
namespace {

struct Libcrypto {
  decltype(&EVP_MD_CTX_new) new_context = SHEARS_FIND(SHEARS_LIBCRYPTO, EVP_MD_CTX_new);
  decltype(&EVP_MD_CTX_free) free_context = SHEARS_FIND(SHEARS_LIBCRYPTO, EVP_MD_CTX_free);
  decltype(&EVP_sha1) sha1 = SHEARS_FIND(SHEARS_LIBCRYPTO, EVP_sha1);
  decltype(&EVP_sha256) sha256 = SHEARS_FIND(SHEARS_LIBCRYPTO, EVP_sha256);
  decltype(&EVP_DigestInit) init = SHEARS_FIND(SHEARS_LIBCRYPTO, EVP_DigestInit);
  decltype(&EVP_DigestUpdate) update = SHEARS_FIND(SHEARS_LIBCRYPTO, EVP_DigestUpdate);
  decltype(&EVP_DigestFinal) finish = SHEARS_FIND(SHEARS_LIBCRYPTO, EVP_DigestFinal);
};

const Libcrypto& libcrypto() {
  static const Libcrypto functions;
  return functions;
}

void require_hashed(bool ok) {
  if (!ok) throw Failure("OpenSSL cannot compute a hash");
}

Digester begin_hash(HashKind kind, uint64_t size) {
  Digester digester(kind);
  if (kind == HashKind::git_blob) digester.add_bytes("blob " + std::to_string(size) + '\0');
  return digester;
}

std::string hex_of(const Digest& digest, HashKind kind) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const uint8_t byte : digest) hex += {kDigits[byte >> 4], kDigits[byte & 15]};
  return hex.substr(0, kind == HashKind::git_blob ? 40 : 64);
}

}  // namespace

Digester::Digester(HashKind kind) : context_(libcrypto().new_context(), libcrypto().free_context) {
  const EVP_MD* algorithm = kind == HashKind::git_blob ? libcrypto().sha1() : libcrypto().sha256();
  require_hashed(context_ && libcrypto().init(context_.get(), algorithm) == 1);
}

void Digester::add_bytes(std::string_view bytes) {
  require_hashed(libcrypto().update(context_.get(), bytes.data(), bytes.size()) == 1);
}

Digester& Digester::add(std::string_view part) {
  add_bytes(std::to_string(part.size()) + ":");
  add_bytes(part);
  return *this;
}

Digest Digester::finish() {
  Digest digest{};
  require_hashed(libcrypto().finish(context_.get(), digest.data(), nullptr) == 1);
  return digest;
}

std::string hash_of_bytes(std::string_view bytes, HashKind kind) {
  Digester digester = begin_hash(kind, bytes.size());
  digester.add_bytes(bytes);
  return hex_of(digester.finish(), kind);
}

std::string hash_of_file(const std::filesystem::path& path, HashKind kind) {
  const uint64_t size = std::filesystem::file_size(path);
  Digester digester = begin_hash(kind, size);
  std::ifstream file(path, std::ios::binary);
  std::vector<char> piece(1 << 16);
  Progress progress;
  for (uint64_t done = 0; done < size; done += file.gcount()) {
    throw_if_interrupted();
    progress.show(done, size, "checking %s", path.filename().c_str());
    file.read(piece.data(), std::ssize(piece));
    if (file.gcount() == 0) throw Failure("cannot read " + path.string());
    digester.add_bytes({piece.data(), static_cast<size_t>(file.gcount())});
  }
  return hex_of(digester.finish(), kind);
}

}  // namespace shears
