// What `shears eval` measured, as a table or as JSON.
#pragma once

#include <span>
#include <string>

#include "tools/lab/eval/answering.h"
#include "tools/lab/eval/choices.h"
#include "tools/lab/eval/recall.h"

namespace shears {

std::string as_json(const Task& task, const ChoiceOptions& options, const ChoiceResult& result);
void print_table(const Task& task, const ChoiceOptions& options, const ChoiceResult& result);

std::string as_json(const RecallOptions& options, std::span<const RecallRow> rows);
void print_table(const RecallOptions& options, std::span<const RecallRow> rows);

std::string as_json(const std::string& task, std::span<const AnswerRow> rows);
void print_table(const std::string& task, std::span<const AnswerRow> rows);

}  // namespace shears
