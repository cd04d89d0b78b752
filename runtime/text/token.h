// A token: an index into a model's vocabulary.
#pragma once

#include <cinttypes>
#include <cstdint>
#include <span>

#include "runtime/base/state_file.h"
#include "runtime/base/status.h"

namespace shears {

using Token = int32_t;

inline constexpr Token kNoToken = -1;

inline bool is_within(Token token, size_t vocabulary) {
  return token >= 0 && static_cast<size_t>(token) < vocabulary;
}

inline Status check_tokens(std::span<const Token> tokens, size_t vocabulary) {
  for (const Token token : tokens) {
    if (is_within(token, vocabulary)) continue;
    return fail(Code::bad_argument, "token %" PRId32 " is outside the vocabulary of %zu", token,
                vocabulary);
  }
  return {};
}

inline size_t load_tokens(StateReader& in, std::span<Token> room, size_t vocabulary,
                          const char* what) {
  return in.load_list(room, what, [=](Token token) { return is_within(token, vocabulary); });
}

}  // namespace shears
