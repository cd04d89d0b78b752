// The commands that people run models with.
#pragma once

#include "tools/support/program/command.h"

namespace shears {

extern const Command kRunCommand;
extern const Command kChatCommand;
extern const Command kServeCommand;
extern const Command kPullCommand;
extern const Command kListCommand;
extern const Command kRmCommand;
extern const Command kConvertCommand;
extern const Command kSchemaCommand;
extern const Command kTemplateCommand;

}  // namespace shears
