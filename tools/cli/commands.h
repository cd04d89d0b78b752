// The commands that people run models with, each defined in the file of its name.
#pragma once

#include "tools/support/program/command.h"

namespace shears {

extern const Command kRunCommand;
extern const Command kChatCommand;
extern const Command kServeCommand;
extern const Command kPlanCommand;
extern const Command kPullCommand;
extern const Command kConvertCommand;
extern const Command kSchemaCommand;

}  // namespace shears
