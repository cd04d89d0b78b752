#include "tools/support/engine/prompt_reader.h"

#include <cinttypes>

namespace shears {

void warn_if_mostly_evicted(uint64_t tokens, uint64_t held, bool steered) {
  if (held >= tokens - tokens / 2) return;
  warn("most of the prompt was dropped: the cache holds %" PRIu64 " of its %" PRIu64
       " tokens, so a summary of it %s will be partial. A larger -c keeps more",
       held, tokens, steered ? "(unlike a fact that the question names)" : "or an answer about it");
}

PromptReader::PromptReader(shears_conversation* conversation)
    : conversation_(conversation), start_(statistics_of(conversation)) {
  const auto callback = [](void* self) { static_cast<PromptReader*>(self)->after_chunk(); };
  call(shears_set_progress, conversation, +callback, this);
}

PromptReader::~PromptReader() { shears_set_progress(conversation_, nullptr, nullptr, nullptr); }

void PromptReader::begin_turn(int role) { call(shears_begin_turn, conversation_, role); }

void PromptReader::add(std::string_view text, Controls controls) {
  call(shears_feed_text, conversation_, text.data(), text.size(), flags_of(controls));
}

void PromptReader::watch(Document& document) {
  document.require_text();
  input_ = document.input();
}

void PromptReader::add(Document& document, Controls controls) {
  watch(document);
  for (std::string_view piece; !(piece = document.read()).empty();) add(piece, controls);
}

void PromptReader::add_gradually(Document& document, Controls controls) {
  constexpr size_t kPieceBytes = 1024;
  watch(document);
  for (std::string_view piece; !(piece = document.read(kPieceBytes)).empty();) {
    add(piece, controls);
    if (piece.size() == kPieceBytes) call(shears_read_ahead, conversation_);
  }
}

void PromptReader::finish() {
  throw_if_interrupted();
  const float* logits = nullptr;
  const shears_error error = attempt(shears_logits, conversation_, &logits);
  if (error.code == SHEARS_BAD_ARGUMENT) throw Failure("the prompt has no tokens");
  check(error);
  progress_.erase();
}

uint64_t PromptReader::tokens() const {
  return statistics_of(conversation_).prompt_tokens - start_.prompt_tokens;
}

double PromptReader::seconds() const {
  return statistics_of(conversation_).prompt_seconds - start_.prompt_seconds;
}

void PromptReader::after_chunk() {
  if (interrupted()) shears_cancel(conversation_);
  const shears_statistics now = statistics_of(conversation_);
  const uint64_t taken = input_ == nullptr ? 0 : input_->bytes_read();
  progress_.show(taken - std::min(taken, now.waiting_bytes),
                 input_ == nullptr ? 0 : input_->total_bytes(),
                 "%" PRIu64 " tokens read, %" PRIu64 " evicted, %.0f a second", tokens(),
                 now.evicted, static_cast<double>(tokens()) / seconds());
}

}  // namespace shears
