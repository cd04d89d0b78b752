// The commands within a chat, such as /pin.
#pragma once

#include <string>
#include <string_view>

#include "tools/chat/dialogue.h"

namespace shears {

// A slash and a word. A path such as /etc/hosts is none.
bool is_slash_command(std::string_view message);

// Returns false to leave. `default_path` is that of /save and /load, or empty.
bool obey(std::string_view command, Dialogue& dialogue, const std::string& default_path);

}  // namespace shears
