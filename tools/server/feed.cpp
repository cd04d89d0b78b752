#include "tools/server/feed.h"

#include <memory>

#include "tools/server/http_error.h"
#include "tools/support/engine/script.h"

namespace shears {
namespace {

bool asks_its_own_question(const Transcript& transcript) {
  constexpr const char* kSpace = " \t\r\n";
  std::string_view message = transcript.turns.back().text;
  message = message.substr(0, message.find_last_not_of(kSpace) + 1);
  const std::string& question = transcript.question;
  return message.starts_with(question) || message.ends_with(question);
}

}  // namespace

Feed::Feed(shears_conversation* conversation, const Transcript& transcript, size_t held_turns,
           unsigned flags, bool has_raw_turns)
    : conversation_(conversation),
      flags_(flags),
      led_question_(lead_to_question(transcript.question, has_raw_turns || !transcript.is_chat())),
      must_steer_(!transcript.question.empty()),
      turns_(std::span(transcript.turns).subspan(held_turns)),
      instruction_(transcript.instruction),
      question_(asks_its_own_question(transcript) ? std::string_view() : led_question_),
      must_begin_reply_(transcript.is_chat()) {}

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
  add(text_, flags_);
  while (!turns_.empty()) {
    begin_turn(turns_[0].role);
    text_ = turns_[0].text;
    turns_ = turns_.subspan(1);
    add(text_, flags_);
  }
  if (is_steering_) call(shears_end_questions, conversation_);
  is_steering_ = false;
  add(instruction_, 0);
  add(question_, flags_);
  if (must_begin_reply_) begin_turn(SHEARS_ASSISTANT);
  must_begin_reply_ = false;

  const float* logits = nullptr;
  const shears_error error = attempt(shears_logits, conversation_, &logits);
  if (error.code == SHEARS_BAD_ARGUMENT)
    throw HttpError(400, "invalid_value", "prompt has no tokens", "prompt");
  check(error);
}

void Feed::begin_turn(int role) {
  if (role == Transcript::kRawText) return start_steering();
  const shears_error error = attempt(shears_begin_turn, conversation_, role);
  if (error.code == SHEARS_CANNOT_PIN) throw system_prompt_too_long(error.message);
  check(error);
  is_past_system_ = is_past_system_ || role != SHEARS_SYSTEM;
  if (role == SHEARS_USER) start_steering();
}

void Feed::start_steering() {
  if (!must_steer_) return;
  call(shears_add_question, conversation_, led_question_.data(), led_question_.size(), flags_);
  must_steer_ = false;
  is_steering_ = true;
}

// Takes what was fed off the text, which after a cancel may be only part of it.
void Feed::add(std::string_view& text, unsigned flags) {
  if (text.empty()) return;
  const uint64_t before = statistics_of(conversation_).fed_bytes;
  const shears_error error =
      attempt(shears_feed_text, conversation_, text.data(), text.size(), flags);
  text.remove_prefix(static_cast<size_t>(statistics_of(conversation_).fed_bytes - before));
  check(error);
}

}  // namespace shears
