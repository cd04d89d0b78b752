// The commands that look inside a model or an engine, and measure it.
#pragma once

#include "tools/support/program/command.h"

namespace shears {

extern const Command kPlanCommand;
extern const Command kInspectCommand;
extern const Command kTokenizeCommand;
extern const Command kPerplexityCommand;
extern const Command kCalibrateCommand;
extern const Command kEvalCommand;
extern const Command kAnalyzeCommand;
extern const Command kBenchCommand;

}  // namespace shears
