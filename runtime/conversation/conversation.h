// A conversation: the turns, pins and questions that go into a sequence, and the reply that comes
// out. The C API's functions of the same names, in shears.h, give the contract of each method.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "runtime/conversation/prefill.h"
#include "runtime/include/shears.h"
#include "runtime/text/automaton.h"
#include "runtime/text/output_text.h"

namespace shears {

class Runtime;

// Who writes that of a turn.
enum class Markup : uint8_t { ours, callers };

class Conversation {
 public:
  Conversation(Arena& arena, size_t chunk, const History& history);
  // It takes the engine's sequence of that index.
  void build(Runtime& runtime, size_t index, const EngineOptions& options);
  // Each call of the C API starts with this.
  void begin_call();

  Runtime& runtime() const { return *runtime_; }
  Sequence& sequence() const { return *sequence_; }
  Prefill& prefill() { return prefill_; }
  const Prefill& prefill() const { return prefill_; }
  shears_statistics statistics() const;

  // Input.
  Status begin_turn(Speaker speaker, Markup markup = Markup::ours);
  Status recall();
  Status feed_text(std::string_view text, Controls controls);
  Status feed_tokens(std::span<const Token> tokens);
  Status read_ahead();

  // Pins and questions.
  Status pin_first(size_t count);
  Status pin_all_fed(bool near = true);
  Status pin_text(std::string_view text, Controls controls);
  Status add_question(std::string_view text, Controls controls);
  Status add_question(std::span<const Token> tokens);
  Status end_questions();

  // The reply. Setting the sampler or the automaton abandons one that is under way.
  Status set_sampler(const SamplerOptions& options, std::span<const std::string_view> stops);
  void set_automaton(const std::optional<Automaton>& automaton);
  Status set_logit_biases(LogitBiases biases);
  Status set_spelled_tokens(std::span<const Token> tokens);
  // If the engine drafts, and only a reply's last token waits, this reads it.
  Status read_with_draft();
  Result<std::span<const float>> logits();
  Result<Token> sample();
  Result<shears_piece> generate();
  shears_piece end_reply(shears_stop stop);

  // The ways back, which are in rewind.cpp.
  std::optional<uint64_t> find_turn(Speaker speaker, uint64_t before) const;
  Status rewind(uint64_t position);
  Status clear_for_reuse();

  // The whole of it. save() and load() are in state.cpp.
  void copy_from(const Conversation& other);
  Status reset_to_pinned();
  Status clear();
  Status save(const char* path, std::string_view note);
  Status load(const char* path);

 private:
  enum class PinTurn : uint8_t { no, if_it_fits, yes };
  struct State {
    TurnState turns{};
    TurnState turns_after_pins{};    // Where a reset returns to.
    PinTurn pin_turn = PinTurn::no;  // What is yet to be done for a system turn that came first.
    bool replying = false;
    uint64_t unpinned_tokens = 0;  // Of a system turn that was pinned in part.
    Automaton::State automaton{};  // Where the reply stands in the automaton.
  };

  Cache& cache() const { return sequence_->cache(); }
  Turns turns() { return {engine_->chat(), state_.turns, prefill_}; }
  Status start_with(Token bos);
  Status close_turn();
  Result<TurnState> turns_at(uint64_t position) const;
  Status pin_system_turn();
  uint64_t unpinned_tokens() const;
  Status make_way_for(Speaker speaker, Markup markup = Markup::ours);
  // Reads what waits, and leaves a prediction in the sequence.
  Status predict();
  Result<Token> draw(const TokenFilter* filter);
  Result<Token> sample_allowed();
  bool automaton_has_ended() const;
  std::string_view text_of(Token token) const;
  shears_piece make_piece(std::string_view text, Token token, shears_stop stop);
  void write_state(StateWriter& out) const;
  Status read_state(StateReader& in);

  Runtime* runtime_ = nullptr;
  Engine* engine_ = nullptr;
  Sequence* sequence_ = nullptr;
  size_t max_system_pins_ = 0;  // Under SHEARS_PIN_WHAT_FITS.
  Prefill prefill_;
  OutputText reply_;
  State state_;
  LoadLoss load_loss_;
  uint64_t drafted_tokens_ = 0;
  uint64_t accepted_tokens_ = 0;
  // These three lie in the caller's memory.
  std::optional<Automaton> automaton_;
  LogitBiases biases_;
  std::span<const Token> spelled_;
};

}  // namespace shears
