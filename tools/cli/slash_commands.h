// The commands within a chat, such as /pin.
#pragma once

#include <string_view>

#include "tools/cli/dialogue.h"

namespace shears {

// A slash and a word. A path such as /etc/hosts is none.
bool is_slash_command(std::string_view message);

// Returns false to leave.
bool obey(std::string_view command, Dialogue& dialogue, const PromptCacheFlags& cache);

}  // namespace shears
