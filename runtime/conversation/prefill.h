// Gathers a conversation's input into chunks, and has the engine read them. It keeps the history of
// that input, and rewind.cpp has its ways back.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/conversation/checkpoint.h"
#include "runtime/conversation/history.h"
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

  Prefill(Arena& arena, size_t chunk, const History& history);
  // `checkpoint` may be null.
  void build(Engine& engine, Sequence& sequence, Sequence* checkpoint);

  // The next token starts a turn. With a history, no text is held.
  void begin_turn(Speaker speaker);

  // A text goes on until tokens are added, or end_text() or read_all() is called.
  Status add(std::string_view& text, Controls controls) override;
  Status add(std::span<const Token> tokens);
  Status add_whole(std::string_view text, Controls controls) override;
  // Reads what an early stop left over, so that the next add_whole() is quick.
  Status catch_up();
  Status end_text();
  // Leaves the prediction of the next token in the conversation, if anything waited.
  Status read_all();
  // The same, but any text stays held.
  Status read_tokens();
  // Reads all that no later text can change, but for the last token. An early stop leaves more text
  // held.
  Status read_settled();
  // Reads until no more than a chunk waits, as only after going back it does.
  Status read_backlog();
  // What waits, if one pass can read it all and it is only tokens. After that pass, call
  // have_read().
  std::optional<Run> last_run() const;
  void have_read(size_t count, double seconds);
  // Nothing else waits.
  void add_generated(Token token);
  // That token, if it is all that waits.
  std::optional<Token> waiting_generated() const {
    return generated_ && waiting_ == 1 && held_bytes() == 0 ? std::optional(tokens_[0])
                                                            : std::nullopt;
  }
  // Reads it, as the first of `tokens`. Any others are a draft.
  Status read_generated(std::span<const Token> tokens);
  // Adds a pin that the engine has read to the history. `is_in_message(index)` tells its markup.
  template <class IsInMessage>
  void note_pin(std::span<const Token> tokens, Speaker speaker, IsInMessage is_in_message) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      const TextPart part = is_in_message(i) ? TextPart::message : TextPart::markup;
      history_.push({tokens[i], {speaker, part, i == 0, /*is_late_pin=*/true}});
    }
    mark_ = {};
  }
  // The same for those that a reset has read again, which had been in the history `before` it.
  void note_pins_again(std::span<const Token> tokens, History::Range before);

  // Drops all from `position` on, which is within the history. What the sequence must read again to
  // get there waits, with at least one token if it is `to_predict`. A failure changes nothing.
  Status go_back(uint64_t position, bool to_predict);
  // Starts again at position 0, with no pins. For as long as tokens then come as the history has
  // them, it is *repeating*: it reads none, and the sequence stays ahead. The history is whole.
  void repeat();
  bool is_repeating() const { return repeated_.has_value(); }
  // Goes back to where the repeating has come. Call it before anything looks at the sequence.
  Status end_repeating(bool to_predict = false);
  // The same before first pins are set, unless the sequence has just those.
  Status end_repeating_unless_pinned(size_t count, bool near);
  // If the history shows what was recalled at this point, or that nothing was, it passes over that.
  bool repeats_recall();
  bool has_just_recalled() const {
    return history_.holds(tokens() - 1) && history_[tokens() - 1].part() == TextPart::recalled &&
           !mark_.starts_turn;
  }

  // Drops what waits, but for any of the conversation's first `count` tokens. Nothing stops it.
  Status keep_only_first(size_t count);
  void copy_from(const Prefill& other);
  // At most one token waits.
  void save(StateWriter& out) const;
  // Gives the number of tokens that wait.
  size_t load(StateReader& in);
  void save_history(StateWriter& out) const;
  // It follows load(), and gives the number of tokens that it has no room for. `speaker` has the
  // turn.
  uint64_t load_history(StateReader& in, uint64_t tokens_in_state, Speaker speaker);

  // The tokens that were read or wait, without those of text that is still held.
  uint64_t tokens() const { return position() + waiting_tokens(); }
  uint64_t position() const { return repeated_.value_or(sequence_->cache().position()); }
  size_t waiting_tokens() const { return waiting_; }
  size_t pinned_tokens() const;
  uint64_t recalled_tokens() const { return recalled_; }
  const History& history() const { return history_; }
  // The speaker of a turn that has no token yet.
  std::optional<Speaker> opening_turn() const {
    return mark_.starts_turn ? std::optional(mark_.speaker) : std::nullopt;
  }
  size_t held_bytes() const { return text_->size(); }
  bool empty() const { return tokens() == 0 && held_bytes() == 0; }

  // The read limit counts the chunks from here.
  void begin_call() { chunks_in_call_ = 0; }
  Status check_may_read() const;

  std::atomic<bool> cancelled = false;
  size_t read_limit = 0;  // The chunks that one call may read, or 0 for any number.
  // Unless it is 0, this many first tokens are pinned once there are more, while they still can be.
  size_t pins_before_overflow = 0;
  Progress progress;
  Work prompt;
  Work decoding;
  // The one that the last token counts toward.
  Work& latest_work() { return generated_ ? decoding : prompt; }
  uint64_t taken_bytes = 0;  // Of the caller's text.

 private:
  enum class Stops : uint8_t { heeded, ignored };

  // Adds each token that `next()` gives, as what `part()` then says.
  template <class Next, class Part>
  Status add_each(Stops stops, Next next, Part part);
  HistoryEntry take_mark(Token token, TextPart part);
  void push(HistoryEntry entry);
  void cut_history();
  // After going back, more than a chunk may wait. The rest is then in the history.
  bool has_backlog() const { return waiting_ > tokens_.size(); }
  void fetch_waiting(size_t first);
  Status go_back(uint64_t position, bool to_predict, bool keeps_pins);
  Status read_late_pins(uint64_t end);
  // The same for `next(encoder)`.
  template <class Next>
  Status add_encoded(Stops stops, Next next);
  bool is_paused() const { return read_limit > 0 && chunks_in_call_ >= read_limit; }
  void drop_waiting();
  Follows follows() const;
  size_t run_size() const;
  Status read_while_more_than_a_run(size_t coming);
  Status read(size_t count, Logits logits);
  Status end_pass(const Status& status, size_t count, double seconds);

  Engine* engine_ = nullptr;
  Sequence* sequence_ = nullptr;
  HeldText* text_;
  std::span<Token> tokens_;  // [chunk]
  size_t waiting_ = 0;
  History history_;          // It ends with what waits.
  HistoryEntry::Mark mark_;  // Of the next token.
  uint64_t recalled_ = 0;    // Of all the conversation's tokens.
  CacheCheckpoint checkpoint_;
  std::optional<uint64_t> repeated_;
  bool repeats_pins_ = false;
  size_t chunks_in_call_ = 0;
  bool generated_ = false;  // Whether all that waits is one token of a reply.
};

}  // namespace shears
