#include "runtime/api/boundary.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include "runtime/base/limits.h"

namespace shears {
namespace {

static_assert(SHEARS_BEYOND_HISTORY == static_cast<int>(Code::beyond_history),
              "the codes are in one order");

static_assert(SHEARS_BLOCK_ALIGNMENT == Arena::kAlignment && SHEARS_NO_TOKEN == kNoToken &&
              SHEARS_MIN_BUDGET == kMinBudget && SHEARS_MAX_BUDGET == limits::kBudget &&
              SHEARS_MAX_THREADS == limits::kThreads && SHEARS_MAX_CHUNK == limits::kChunk &&
              SHEARS_MAX_CONVERSATIONS == limits::kConversations &&
              SHEARS_MAX_QUESTIONS == limits::kQuestions &&
              SHEARS_MAX_STOPS == limits::kStopStrings &&
              SHEARS_MAX_REPEAT_LAST_N == limits::kPenaltyWindow &&
              SHEARS_MAX_HISTORY == limits::kHistory && SHEARS_NOTE_BYTES == limits::kNoteBytes);
static_assert(static_cast<int>(TextPart::recalled) == SHEARS_PART_RECALLED);
static_assert(static_cast<int>(Speaker::system) == SHEARS_SYSTEM &&
              static_cast<int>(Speaker::assistant) == SHEARS_ASSISTANT);

// A field that took the place of padding would read an older caller's garbage.
#define SHEARS_ENDS_WITH(Struct, field) \
  static_assert(offsetof(Struct, field) + sizeof(decltype(Struct::field)) == sizeof(Struct))
SHEARS_ENDS_WITH(shears_model_info, eos_length);
SHEARS_ENDS_WITH(shears_engine_options, chat_format);
SHEARS_ENDS_WITH(shears_chat_format, direct_reply);
SHEARS_ENDS_WITH(shears_plan, recurrent_bytes);
SHEARS_ENDS_WITH(shears_wishes, state_size);
SHEARS_ENDS_WITH(shears_resolution, memory_bytes);
SHEARS_ENDS_WITH(shears_sampler_options, seed);
SHEARS_ENDS_WITH(shears_piece, logit);
SHEARS_ENDS_WITH(shears_statistics, accepted_tokens);
SHEARS_ENDS_WITH(shears_passage, line);
#undef SHEARS_ENDS_WITH

}  // namespace

shears_code report(const Status& status, shears_error* error) {
  const auto code = static_cast<shears_code>(status.code());
  if (error != nullptr) {
    error->code = code;
    std::snprintf(error->message, sizeof(error->message), "%s", status.message());
  }
  return code;
}

Status require(const void* pointer, const char* name) {
  return pointer != nullptr ? Status() : fail(Code::bad_argument, "%s is NULL", name);
}

Status check_flags(size_t flags, size_t known) {
  if ((flags & ~known) == 0) return {};
  return fail(Code::bad_argument, "the flags are %#zx; this version knows only %#zx", flags, known);
}

Result<GivenText> given_text(const char* text, size_t length, unsigned flags) {
  if (length > 0) SHEARS_TRY(require(text, "text"));
  SHEARS_TRY(check_flags(flags, SHEARS_SPECIAL | SHEARS_UNSEARCHED | SHEARS_MARKUP));
  if (std::popcount(flags) > 1) {
    return fail(Code::bad_argument,
                "give only one of SHEARS_SPECIAL, SHEARS_UNSEARCHED and SHEARS_MARKUP");
  }
  return GivenText{{text, length == SHEARS_TERMINATED ? std::strlen(text) : length},
                   flags == SHEARS_SPECIAL      ? Controls::parse
                   : flags == SHEARS_UNSEARCHED ? Controls::unsearched
                   : flags == SHEARS_MARKUP     ? Controls::markup
                                                : Controls::as_text};
}

Result<Speaker> given_role(int role) {
  if (role >= SHEARS_SYSTEM && role <= SHEARS_ASSISTANT) return static_cast<Speaker>(role);
  return fail(Code::bad_argument,
              "the role is %d; it must be SHEARS_SYSTEM, SHEARS_USER or SHEARS_ASSISTANT", role);
}

Result<std::span<const Token>> given_tokens(const shears_token* tokens, size_t count) {
  if (count > 0) SHEARS_TRY(require(tokens, "tokens"));
  return std::span(tokens, count);
}

}  // namespace shears

const char* shears_version() { return SHEARS_VERSION; }
