// For a build without libedit: the terminal's own editing serves.
#include "tools/cli/line_editor.h"

namespace shears {

std::unique_ptr<LineSource> open_line_editor(const WhileIdle& /*while_idle*/) { return nullptr; }

}  // namespace shears
