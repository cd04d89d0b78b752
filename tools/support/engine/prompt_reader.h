// Streams a prompt of any length into a conversation, and shows its progress, without allocating.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/text/encoder.h"
#include "tools/support/engine/api_call.h"
#include "tools/support/engine/document.h"
#include "tools/support/program/console.h"

namespace shears {

inline unsigned flags_of(Controls controls) {
  return controls == Controls::parse ? SHEARS_SPECIAL : 0;
}

// `steered` says whether a question chose what was kept.
void warn_if_mostly_evicted(uint64_t tokens, uint64_t held, bool steered);

// It throws Interrupted between two chunks, and Failure if the model or the cache cannot go on.
class PromptReader {
 public:
  explicit PromptReader(shears_conversation* conversation);
  PromptReader(const PromptReader&) = delete;
  PromptReader& operator=(const PromptReader&) = delete;
  ~PromptReader();

  void begin_turn(int role);
  void add(std::string_view text, Controls controls);
  // All that is left of it. An empty file is a Failure.
  void add(Document& document, Controls controls);
  // The same, a little at a time, so that little is left to read after an interruption.
  void add_gradually(Document& document, Controls controls);
  // Reads the last tokens, and predicts the next.
  void finish();

  void erase_progress() { progress_.erase(); }

  shears_conversation* conversation() const { return conversation_; }
  // Those that it has read, without the questions in passing.
  uint64_t tokens() const;
  // The time spent in the model, which leaves out waiting for input.
  double seconds() const;

 private:
  void watch(Document& document);
  void after_chunk();

  shears_conversation* conversation_;
  shears_statistics start_;
  const TextInput* input_ = nullptr;
  Progress progress_;
};

}  // namespace shears
