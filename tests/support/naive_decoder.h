// The forward pass in double precision, one token at a time: the oracle for the engine.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "runtime/model/model.h"
#include "runtime/text/token.h"
#include "tests/support/plain_head.h"

namespace shears {

struct PlainQuestions {
  std::vector<std::vector<Token>> questions{};
  std::set<size_t> positions{};  // They are asked before the tokens at these.
};

struct PlainPin {
  size_t first;
  size_t end;
};

// The logits after each token: [token][vocabulary]. `heads` are empty, one for each layer's KV
// head.
std::vector<double> naive_logits(const Model& model, std::span<const Token> tokens,
                                 std::vector<PlainHead> heads, const PlainQuestions& questions = {},
                                 const std::vector<PlainPin>& late_pins = {});

}  // namespace shears
