#include "tools/serve/transcript.h"

#include <openssl/evp.h>

#include <memory>

#include "runtime/include/shears.h"
#include "tools/cli/failure.h"

namespace shears {

Digest Digest::of(std::string_view text, std::string_view more) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  Digest digest{text.size() + more.size()};
  if (context && EVP_DigestInit(context.get(), EVP_sha256()) == 1 &&
      EVP_DigestUpdate(context.get(), text.data(), text.size()) == 1 &&
      EVP_DigestUpdate(context.get(), more.data(), more.size()) == 1 &&
      EVP_DigestFinal(context.get(), digest.hash.data(), nullptr) == 1) {
    return digest;
  }
  throw Failure("OpenSSL cannot compute a SHA-256");
}

Transcript::Transcript(bool is_chat, std::string_view instruction, std::string_view question)
    : bytes_((is_chat ? "c" : "r") + std::string(instruction) + kMark + std::string(question) +
             kMark),
      question_start_(bytes_.size() - question.size() - 1),
      text_start_(bytes_.size()) {}

void Transcript::begin_turn(int role) { bytes_ += {kMark, static_cast<char>(role)}; }

void Transcript::finish() {
  text_end_ = bytes_.size();
  if (is_chat()) begin_turn(SHEARS_ASSISTANT);
  bytes_.shrink_to_fit();
}

std::string_view Transcript::system_turn() const {
  const bool has_one = is_chat() && text()[1] == SHEARS_SYSTEM;
  return has_one ? text().substr(0, text().find(kMark, 1)) : std::string_view();
}

std::string_view Transcript::last_message() const {
  return is_chat() ? text().substr(text().rfind(kMark) + 2) : text();
}

bool Transcript::extends(const Digest& conversation) const {
  const size_t size = conversation.size;
  if (size < text_start_ || size > text_end_ || (is_chat() && bytes_[size] != kMark)) return false;
  return Digest::of(part(0, size)) == conversation;
}

}  // namespace shears
