// Generates one reply, without allocating.
#pragma once

#include <cstdint>
#include <string_view>

#include "tools/run/api_call.h"

namespace shears {

struct ReplyEnd {
  const char* reason;  // As `run --json` names it.
  uint64_t tokens;
};

inline constexpr const char* kEndOfPositions = "end_of_positions";

// Null if the reply goes on.
inline const char* reason_of(shears_stop stop) {
  // clang-format off
  switch (stop) {
    case SHEARS_STOP_EOS:              return "eos";
    case SHEARS_STOP_STRING:           return "stop";
    case SHEARS_STOP_CACHE_FULL:       return "cache_full";
    case SHEARS_STOP_END_OF_POSITIONS: return kEndOfPositions;
    default:                           return nullptr;
  }
  // clang-format on
}

// `write(text)` takes each piece, and returns whether anyone still reads them.
template <class Write>
ReplyEnd generate_reply(shears_conversation* conversation, uint64_t most_tokens, Write write) {
  ReplyEnd end{nullptr, 0};
  shears_piece piece{};
  piece.size = sizeof(piece);
  while (end.reason == nullptr && end.tokens < most_tokens) {
    const shears_error error = attempt(shears_generate, conversation, &piece);
    if (error.code == SHEARS_CANCELLED) return {"interrupted", end.tokens};
    check(error);
    if (piece.token != SHEARS_NO_TOKEN) ++end.tokens;
    const bool wanted = write(std::string_view(piece.text, piece.length));
    end.reason = reason_of(piece.stop);
    if (end.reason == nullptr && interrupted()) end.reason = "interrupted";
    if (end.reason == nullptr && !wanted) end.reason = "output_closed";
  }
  call(shears_end_reply, conversation, &piece);
  write(std::string_view(piece.text, piece.length));
  return {end.reason == nullptr ? "length" : end.reason, end.tokens};
}

}  // namespace shears
