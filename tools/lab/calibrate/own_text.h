// Text that a model writes itself, to calibrate on where there is no other.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/decode/engine.h"

namespace shears {

// How many texts are written at once, which takes as many conversations.
inline constexpr size_t kOwnTexts = 8;

// The engine's conversations each write their share of `tokens`, from an opening of their own, and
// the results are joined. One model always writes the same.
std::vector<Token> write_own_text(Engine& engine, size_t tokens);

inline constexpr size_t kQuotationPeriod = 64;
inline constexpr size_t kQuotationTokens = 6;

// Ends each period with tokens from anywhere earlier. People's texts come back to their names and
// terms, and a model's own seldom do, so the heads that look far back would seem to need no slots.
void add_quotations(std::span<Token> text);

}  // namespace shears
