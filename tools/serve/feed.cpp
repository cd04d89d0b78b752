#include "tools/serve/feed.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "tools/run/script.h"
#include "tools/serve/http_error.h"

namespace shears {

// A question that the client has asked itself is not asked again.
Feed::Feed(shears_conversation* conversation, const Transcript& transcript, std::string_view rest,
           unsigned flags, bool has_raw_turns)
    : conversation_(conversation),
      flags_(flags),
      led_question_(
          lead_to_question(transcript.question(), has_raw_turns || !transcript.is_chat())),
      must_steer_(!transcript.question().empty()),
      text_(rest),
      instruction_(transcript.instruction()),
      must_begin_reply_(transcript.is_chat()) {
  const std::string_view message = transcript.last_message();
  const std::string_view question = transcript.question();
  // Unlike find(), it takes linear time on any text.
  if (memmem(message.data(), message.size(), question.data(), question.size()) == nullptr) {
    question_ = led_question_;
  }
  if (!transcript.is_chat()) start_steering();
}

bool Feed::read_a_chunk() {
  const auto pause = [](void* own) { shears_cancel(static_cast<shears_conversation*>(own)); };
  call(shears_set_progress, conversation_, +pause, conversation_);
  const auto resume = [](shears_conversation* own) {
    shears_set_progress(own, nullptr, nullptr, nullptr);
    shears_resume(own);
  };
  const std::unique_ptr<shears_conversation, decltype(resume)> at_the_end(conversation_);
  try {
    read_until_cancelled();
    return true;
  } catch (const Interrupted&) {
    return false;
  }
}

void Feed::read_until_cancelled() {
  while (!text_.empty()) {
    if (text_[0] == Transcript::kMark) {
      begin_turn(text_[1]);
      text_.remove_prefix(2);
    } else {
      add(text_, text_.find(Transcript::kMark), flags_);
    }
  }
  if (is_steering_) call(shears_end_questions, conversation_);
  is_steering_ = false;
  add(instruction_, instruction_.size(), 0);
  add(question_, question_.size(), flags_);
  if (must_begin_reply_) begin_turn(SHEARS_ASSISTANT);
  must_begin_reply_ = false;

  const float* logits = nullptr;
  const shears_error error = attempt(shears_logits, conversation_, &logits);
  if (error.code == SHEARS_BAD_ARGUMENT)
    throw HttpError(400, "invalid_value", "prompt has no tokens", "prompt");
  check(error);
}

void Feed::begin_turn(int role) {
  const shears_error error = attempt(shears_begin_turn, conversation_, role);
  if (error.code == SHEARS_CANNOT_PIN) throw system_prompt_too_long();
  check(error);
  is_past_system_ = is_past_system_ || role != SHEARS_SYSTEM;
  if (role == SHEARS_USER) start_steering();
}

void Feed::start_steering() {
  if (!std::exchange(must_steer_, false)) return;
  call(shears_add_question, conversation_, led_question_.data(), led_question_.size(), flags_);
  is_steering_ = true;
}

// Takes what was fed off the text, which after a cancel may be less than `size`.
void Feed::add(std::string_view& text, size_t size, unsigned flags) {
  if (text.empty()) return;
  const uint64_t before = statistics_of(conversation_).fed_bytes;
  const shears_error error =
      attempt(shears_feed_text, conversation_, text.data(), std::min(size, text.size()), flags);
  text.remove_prefix(static_cast<size_t>(statistics_of(conversation_).fed_bytes - before));
  check(error);
}

}  // namespace shears
