// A data set's file, read as lines or as JSON records, each of which can name its place.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tools/support/files/json.h"
#include "tools/support/files/text_input.h"

namespace shears {

// The next piece of a task's file or of a book. It throws Failure past limits::kTaskBytes.
std::string_view read_within_limit(TextInput& input);

// It holds one line or record at a time. Each function throws Failure past a limit.
class TaskFile {
 public:
  struct Line {
    std::string place;  // "FILE:NUMBER"
    std::string text;
  };

  // It takes any encoding that TextInput does, and refuses an empty file.
  explicit TaskFile(const std::string& path);

  const std::string& name() const { return input_.name(); }
  bool is_json() const { return is_json_; }

  // The next that is not blank.
  std::optional<Line> next_line();
  // The next object, alone or in an array, on one line or on several. There is at least one.
  std::optional<JsonValue> next_record();

 private:
  static constexpr char kEnd = '\0';  // No text holds it.

  char peek();
  char take();
  void take_into(Line& line);
  // Passes over white space, and then over `wanted` if that follows.
  bool skip(char wanted);
  void skip_blanks();
  std::string place() const { return name() + ":" + std::to_string(line_number_); }
  Line read_object();

  TextInput input_;
  std::string_view piece_;
  size_t line_number_ = 1;
  size_t records_ = 0;
  bool is_json_ = false;
  bool in_array_ = false;
};

}  // namespace shears
