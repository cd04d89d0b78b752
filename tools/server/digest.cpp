#include "tools/server/digest.h"

#include <openssl/evp.h>

#include "tools/support/program/failure.h"

namespace shears {
namespace {

void require(bool worked) {
  if (!worked) throw Failure("OpenSSL cannot compute a SHA-256");
}

}  // namespace

Digester::Digester() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require(context_ && EVP_DigestInit(context_.get(), EVP_sha256()) == 1);
}

Digester& Digester::add(std::string_view part) {
  const size_t size = part.size();
  require(EVP_DigestUpdate(context_.get(), &size, sizeof(size)) == 1);
  require(EVP_DigestUpdate(context_.get(), part.data(), size) == 1);
  return *this;
}

Digest Digester::finish() {
  Digest digest{};
  require(EVP_DigestFinal(context_.get(), digest.data(), nullptr) == 1);
  return digest;
}

}  // namespace shears
