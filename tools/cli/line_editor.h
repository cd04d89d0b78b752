// Line editing and history on a terminal, by libedit.
#pragma once

#include <memory>

#include "tools/cli/message_input.h"

namespace shears {

// Null if this build or this machine lacks the library.
std::unique_ptr<LineSource> open_line_editor(const WhileIdle& while_idle);

}  // namespace shears
