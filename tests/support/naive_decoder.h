// The forward pass in double precision, one token at a time: the oracle for the engine.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "runtime/model/model.h"
#include "runtime/text/token.h"

namespace shears {

// The eviction policies as their definitions read, on a plain list that remembers every hit.

struct PlainHead {
  struct Entry {
    size_t position;
    size_t slot = 0;
    std::vector<double> key{};   // As RoPE turned it. Only keydiff needs it.
    std::vector<size_t> hits{};  // The position of each query head that hit it.
    double attention = 0;        // All that it got.
    bool voted = false;
    std::optional<size_t> far_position{};
    bool late_pin = false;
    std::optional<size_t> place{};  // Where a late pin seems to stand, once its text is whole.
    // The rest is for the heads of a pool.
    std::vector<double> value{};
    double guess = 0;
    unsigned count = 0;  // In 64ths of a hit.
    bool weak = false;
    bool coarse = false;
  };

  std::string policy;
  size_t slots;
  size_t pinned;
  size_t reach;
  size_t window = 0;                  // The model's own.
  std::optional<size_t> pin_reach{};  // If pins are kept nearer than the reach.
  std::vector<Entry> entries{};       // Oldest first.

  // A head of a pool has the policy "pooled". It takes its shares as they come.
  struct Share {
    size_t precise;
    size_t coarse;
  };
  std::map<size_t, Share> shares{};  // By the position of their round. The first ends the lossless.
  size_t coarse_slots = 0;           // Of `slots`.
  std::vector<double> retention{};   // A row of a profile.
  double summary_weight = 1;
  std::vector<double> summary{};

  // Evicts if it must, and appends the token.
  void add(size_t position, std::vector<double> key = {});
  // Tells a head of a pool of the newest token's key before RoPE, and its value.
  void guess_newest(const std::vector<double>& key, const std::vector<double>& value);
  // Gives the summary its part of one query head's output.
  void summarize(const std::vector<double>& attention, std::vector<double>& output) const;
  // One query head's attention to each entry.
  void observe(const std::vector<double>& attention);
  // The most attention that a question gave to each entry.
  void vote(const std::vector<double>& attention);
  // Pins the newest entry. Neither questions nor keydiff are modelled with such pins.
  void pin_newest(bool ends_text);
  // How far the entry seems to lie behind a query at `position`.
  size_t distance(const Entry& entry, size_t position) const;
  bool sees(const Entry& entry, size_t position) const {
    return window == 0 || position - entry.position < window;
  }

 private:
  double importance(const Entry& entry, size_t now) const;
  size_t seniority(const Entry& entry, size_t now) const;
  void evict(size_t now);
  std::vector<size_t> weakest_first(size_t now) const;
  void keep_only(size_t now, size_t precise, size_t coarse);
  void begin_pooled_step(size_t now);
};

struct PlainQuestions {
  std::vector<std::vector<Token>> questions{};
  std::set<size_t> positions{};  // They are asked before the tokens at these.
};

struct PlainPin {
  size_t first;
  size_t end;
};

// The logits after each token: [token][vocabulary]. `heads` are empty, one for each KV head
// that has a cache.
std::vector<double> naive_logits(const Model& model, std::span<const Token> tokens,
                                 std::vector<PlainHead> heads, const PlainQuestions& questions = {},
                                 const std::vector<PlainPin>& late_pins = {});

}  // namespace shears
