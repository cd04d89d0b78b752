// Reads a model's own system prompt out of the source of its Jinja template.
#pragma once

#include <span>
#include <string_view>

#include "runtime/text/chat_format.h"

namespace shears {

// The prompt as the source spells it, or empty.
std::string_view find_own_prompt(std::string_view jinja, const PromptPlace& place);

// Resolves the backslash escapes of a Jinja string into `out`, which is at least as long.
std::string_view unescape_jinja(std::string_view literal, std::span<char> out);

}  // namespace shears
