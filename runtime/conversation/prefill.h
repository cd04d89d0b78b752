// Gathers a conversation's input into chunks, and has the engine read them.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/decode/engine.h"
#include "runtime/text/turns.h"

namespace shears {

// Whether a call was cancelled or paused. It has then kept all that it took, and can be repeated.
inline bool stopped_early(const Status& status) {
  return status.code() == Code::cancelled || status.code() == Code::paused;
}

// The last token always waits, since only a later call shows whether it must predict. A cancel or
// the read limit stops a call after a chunk. Any other failure drops what waits.
class Prefill final : public TextSink {
 public:
  struct Work {
    uint64_t tokens = 0;
    double seconds = 0;
  };
  struct Progress {
    void (*callback)(void* context) = nullptr;
    void* context = nullptr;
  };

  Prefill(Arena& arena, size_t chunk);
  void build(Engine& engine, Sequence& sequence);

  // A text goes on until tokens are added, or end_text() or read_all() is called.
  Status add(std::string_view& text, Controls controls) override;
  Status add(std::span<const Token> tokens);
  Status add_whole(std::string_view text, Controls controls) override;
  // Reads what an early stop left over, so that the next add_whole() is quick.
  Status catch_up();
  Status end_text();
  // Leaves the prediction of the next token in the conversation, if anything waited.
  Status read_all();
  // Reads all that no later text can change, but for the last token. An early stop leaves more text
  // held.
  Status read_settled();
  // What waits, if one pass can read it all and it is only tokens. After that pass, call
  // have_read().
  std::optional<Run> last_run() const;
  void have_read(size_t count, double seconds);
  // Nothing else waits.
  void add_generated(Token token);

  // Drops what waits, but for any of the conversation's first `count` tokens. Nothing stops it.
  Status keep_only_first(size_t count);
  void copy_from(const Prefill& other);
  // At most one token waits.
  void save(StateWriter& out) const;
  void load(StateReader& in);

  // The tokens that were read or wait, without those of text that is still held.
  uint64_t tokens() const { return sequence_->cache().position() + waiting_; }
  size_t waiting_tokens() const { return waiting_; }
  size_t held_bytes() const { return text_->size(); }
  bool empty() const { return tokens() == 0 && held_bytes() == 0; }

  // The read limit counts the chunks from here.
  void begin_call() { chunks_in_call_ = 0; }
  Status check_may_read() const;

  std::atomic<bool> cancelled = false;
  size_t read_limit = 0;  // The chunks that one call may read, or 0 for any number.
  Progress progress;
  Work prompt;
  Work decoding;
  uint64_t taken_bytes = 0;  // Of the caller's text.

 private:
  enum class Stops : uint8_t { heeded, ignored };

  // Adds each token that `next()` gives.
  template <class Next>
  Status add_each(Stops stops, Next next);
  // The same for `next(encoder)`.
  template <class Next>
  Status add_encoded(Stops stops, Next next);
  bool is_paused() const { return read_limit > 0 && chunks_in_call_ >= read_limit; }
  void drop_waiting();
  Follows follows() const;
  size_t run_size() const;
  Status read_while_more_than_a_run(size_t coming);
  Status read(size_t count, Logits logits);

  Engine* engine_ = nullptr;
  Sequence* sequence_ = nullptr;
  HeldText* text_;
  std::span<Token> tokens_;  // [chunk]
  size_t waiting_ = 0;
  size_t chunks_in_call_ = 0;
  bool generated_ = false;  // Whether all that waits is one token of a reply.
};

}  // namespace shears
