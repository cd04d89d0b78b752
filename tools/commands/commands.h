// The commands of the shears program, each defined in the file of its name.
#pragma once

#include "tools/cli/command.h"

namespace shears {

extern const Command kRunCommand;
extern const Command kChatCommand;
extern const Command kServeCommand;
extern const Command kPlanCommand;
extern const Command kPullCommand;
extern const Command kConvertCommand;
extern const Command kInspectCommand;
extern const Command kTokenizeCommand;
extern const Command kSchemaCommand;
extern const Command kPerplexityCommand;
extern const Command kCalibrateCommand;
extern const Command kEvalCommand;
extern const Command kBenchCommand;
extern const Command kAnalyzeCommand;

}  // namespace shears
