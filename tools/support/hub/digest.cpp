#include "tools/support/hub/digest.h"

#include <openssl/evp.h>

#include <array>
#include <fstream>
#include <memory>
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

class Digest {
 public:
  Digest(HashKind kind, uint64_t size) {
    const bool blob = kind == HashKind::git_blob;
    require(context_ && libcrypto().init(context_.get(),
                                         blob ? libcrypto().sha1() : libcrypto().sha256()) == 1);
    if (blob) add("blob " + std::to_string(size) + '\0');
  }

  void add(std::string_view bytes) {
    require(libcrypto().update(context_.get(), bytes.data(), bytes.size()) == 1);
  }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned size = 0;
    require(libcrypto().finish(context_.get(), bytes.data(), &size) == 1);
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string hex;
    for (unsigned i = 0; i < size; ++i) hex += {kDigits[bytes[i] >> 4], kDigits[bytes[i] & 15]};
    return hex;
  }

 private:
  static void require(bool ok) {
    if (!ok) throw Failure("OpenSSL cannot compute a hash");
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{libcrypto().new_context(),
                                                              libcrypto().free_context};
};

}  // namespace

std::string hash_of_bytes(std::string_view bytes, HashKind kind) {
  Digest digest(kind, bytes.size());
  digest.add(bytes);
  return digest.finish();
}

std::string hash_of_file(const std::filesystem::path& path, HashKind kind) {
  const uint64_t size = std::filesystem::file_size(path);
  Digest digest(kind, size);
  std::ifstream file(path, std::ios::binary);
  std::vector<char> piece(1 << 16);
  Progress progress;
  for (uint64_t done = 0; done < size; done += file.gcount()) {
    throw_if_interrupted();
    progress.show(done, size, "checking %s", path.filename().c_str());
    file.read(piece.data(), std::ssize(piece));
    if (file.gcount() == 0) throw Failure("cannot read " + path.string());
    digest.add({piece.data(), static_cast<size_t>(file.gcount())});
  }
  return digest.finish();
}

}  // namespace shears
