#include "runtime/text/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "runtime/text/utf8.h"

namespace shears {
namespace {

Status pcre2_failure(int error) {
  std::array<PCRE2_UCHAR, 128> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  const bool no_memory = error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED;
  return fail(no_memory ? Code::out_of_memory : Code::unsupported,
              "PCRE2 cannot prepare the pre-tokenizer's pattern: %s",
              reinterpret_cast<const char*>(message.data()));
}

}  // namespace

void WordSplitter::Free::operator()(pcre2_code* code) const { pcre2_code_free(code); }
void WordSplitter::Free::operator()(pcre2_match_data* data) const { pcre2_match_data_free(data); }

Status WordSplitter::build(const char* pattern) {
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern), PCRE2_ZERO_TERMINATED,
                            PCRE2_UTF | PCRE2_ANCHORED, &error, &error_offset, nullptr));
  if (!code_) return pcre2_failure(error);
#ifdef SHEARS_PCRE2_JIT
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
#endif

  match_.reset(pcre2_match_data_create(1, nullptr));
  if (!match_) return pcre2_failure(PCRE2_ERROR_NOMEMORY);
  // The interpreter allocates its frames on first use. The patterns repeat single characters only,
  // so no text needs more of them.
  error = match("a");
  return error < 0 ? pcre2_failure(error) : Status();
}

int WordSplitter::match(std::string_view text) {
  return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                     PCRE2_NO_UTF_CHECK, match_.get(), nullptr);
}

size_t WordSplitter::first_word_size(std::string_view text) {
  // Should PCRE2 ever give up, the text still advances.
  if (match(text) < 0) return read_utf8(text).size;
  return pcre2_get_ovector_pointer(match_.get())[1];
}

}  // namespace shears
