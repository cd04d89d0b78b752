// The terms of a text, as a search compares them: its words without case or endings, and each
// character of a script that has no spaces.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace shears {

// A hash of a word's stem. It is never zero.
using Term = uint32_t;

// Takes the next term off the front of `text`, with all that precedes it.
std::optional<Term> pop_term(std::string_view& text);

// English words that say nothing of a text's subject, with spaces between them. Those of other
// languages count for little because they are frequent.
std::string_view function_words();

}  // namespace shears
