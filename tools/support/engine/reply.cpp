#include "tools/support/engine/reply.h"

namespace shears {
namespace {

const char* reason_of(shears_stop stop) {
  // clang-format off
  switch (stop) {
    case SHEARS_STOP_EOS:              return reason::kEos;
    case SHEARS_STOP_STRING:           return reason::kStop;
    case SHEARS_STOP_CACHE_FULL:       return reason::kCacheFull;
    case SHEARS_STOP_END_OF_POSITIONS: return reason::kEndOfPositions;
    default:                           return nullptr;
  }
  // clang-format on
}

}  // namespace

std::string_view Reply::step() {
  if (!wants_token()) return end(reason::kLength);
  auto piece = sized<shears_piece>();
  const shears_error error = attempt(shears_generate, conversation_, &piece);
  if (error.code == SHEARS_CANCELLED) return end(reason::kInterrupted);
  check(error);
  if (piece.token != SHEARS_NO_TOKEN) ++tokens_;
  reason_ = reason_of(piece.stop);
  return {piece.text, piece.length};
}

std::string_view Reply::end(const char* why) {
  auto piece = sized<shears_piece>();
  call(shears_end_reply, conversation_, &piece);
  reason_ = why;
  return {piece.text, piece.length};
}

}  // namespace shears
