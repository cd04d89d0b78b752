// The output matrix, which computes logits only as far as they are needed.
//
// A pass ends with the rows that go into the matrix. To draw a token from one, it is often enough
// to compute a few panels: those with a token that an automaton allows, or those whose ceiling
// (see kernels/planes.h) is high enough to matter to the sampler. What is computed has the same
// bits as in the whole product, so the same token is drawn.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/system/team.h"
#include "runtime/decode/products.h"
#include "runtime/text/sampler.h"

namespace shears {

// One token's logits, and what they are computed from. All of it is plain bytes in the arena.
class LogitRow {
 public:
  LogitRow(Arena& arena, const Shape& shape);

  bool is_whole() const { return state_->is_whole; }
  std::span<float> values() const { return values_.first(vocabulary_); }
  // All, or those that the last draw needed.
  KnownLogits known() const { return {values(), is_whole() ? std::span<bool>() : is_known_}; }
  // Call it after writing them all.
  void set_whole() const { *state_ = {.is_whole = true}; }

 private:
  friend class OutputLayer;
  struct State {
    uint64_t pass = 0;  // While that is the OutputLayer's last, this is that `row` of it.
    size_t row = 0;
    bool is_whole = false;
  };

  size_t vocabulary_;
  State* state_;
  std::span<float> input_;
  std::span<float> values_;   // Whole panels.
  std::span<bool> is_known_;  // [panel]
};

class OutputLayer {
 public:
  static Checked scratch_bytes(const Shape& shape, const EngineOptions& options) {
    return Rows::bytes_for(options.logit_rows(shape), shape.vocabulary);
  }

  // The logits of a pass lie in `scratch`, which others may overwrite after drop_logits().
  OutputLayer(Arena& arena, const Shape& shape, const Matrix& matrix, Readers readers,
              const EngineOptions& options, Team& team, const Products& products,
              std::span<std::byte> scratch);
  // They are computed again if a row still needs them.
  void drop_logits() { has_logits_ = false; }

  // Before a pass that has rows to predict from, and within it for each of them.
  void begin(size_t rows);
  void store(size_t row, std::span<const float> input) const;
  // It changes with each begin(), and whenever a row of an earlier pass is computed.
  uint64_t pass() const { return pass_; }

  // For the last pass.
  bool has_finite_input(size_t row) const;
  void attach(size_t row, const LogitRow& to) const;
  std::span<const float> logits(size_t row) const;  // After complete() for any of them.

  // Each is false if what it computed is not finite.
  [[nodiscard]] bool complete(const LogitRow& row);
  [[nodiscard]] bool compute_for(const LogitRow& row, const Sampler& sampler, const Draw& draw);

 private:
  void take_up(const LogitRow& row);
  void compute_all();
  bool pays(float share_of_a_row, float share_of_the_pass = 0) const;
  bool allows_any(size_t panel, const Draw& draw) const;
  bool choose_allowed(const LogitRow& row, const Draw& draw);
  bool screens(size_t k, const Draw& draw);
  bool screen(const LogitRow& row, const Sampler& sampler, const Draw& draw);
  void find_ceilings();
  void note_share(float share) { screened_share_ += (share - screened_share_) / 8; }
  float chosen_share() const;
  void start_choosing(const LogitRow& row);
  void choose(const LogitRow& row, size_t panel);
  bool compute_chosen(const LogitRow& row, size_t first);

  const Kernels& kernels_;
  const Matrix& matrix_;
  Team& team_;
  const Products& products_;
  size_t vocabulary_;
  std::optional<float> cap_;

  uint64_t pass_ = 0;
  size_t rows_ = 0;
  bool has_logits_ = false;
  bool has_ceilings_ = false;
  Rows floats_;         // [row][columns]
  ProductInput input_;  // The same.
  Rows logits_;
  Rows ceilings_;                 // [row][panel], if the matrix has planes.
  std::span<Slack> slacks_;       // [row][block], likewise.
  std::span<Candidate> ranking_;  // [panel], likewise.
  float screened_share_ = 0;      // Of the panels, that recent draws needed after screening.

  // The panels that one draw needs.
  std::span<uint32_t> chosen_;
  size_t chosen_count_ = 0;
};

}  // namespace shears
