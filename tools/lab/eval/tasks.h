// The multiple-choice tasks, and how their files become the texts that lm-evaluation-harness
// scores.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/support/files/text_input.h"
#include "tools/support/program/limits.h"

namespace shears {

// It reads as the context, a space and the ending. Only the ending is scored.
struct Choice {
  std::string context;
  std::string ending;

  bool operator==(const Choice&) const = default;
};

// Its choices share their context, except in Winogrande, where they share their ending.
struct Item {
  std::string place;  // In its file, for messages.
  std::vector<Choice> choices;
  size_t answer;
};

struct TaskPaths {
  std::string items;
  std::optional<std::string> labels{};
};

struct Task {
  std::string_view name;
  bool normalized;  // Whether its usual figure is acc_norm, and not acc.
  // Throws Failure, naming the line, for a file in none of the task's layouts.
  std::vector<Item> (*read)(const TaskPaths& paths);
};

std::span<const Task> tasks();
// Null if there is none.
const Task* find_task(std::string_view name);

// The next piece of a task's file or of a book. It throws Failure past limits::kTaskBytes.
std::string_view read_within_limit(TextInput& input);

}  // namespace shears
