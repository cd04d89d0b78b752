// The prompt of `shears run`: its flags, and the document that they name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/support/engine/prompt_reader.h"
#include "tools/support/engine/schema_flag.h"
#include "tools/support/engine/script.h"
#include "tools/support/engine/turn_flags.h"
#include "tools/support/program/flags.h"

namespace shears {

class Prompt {
 public:
  void declare(Flags& flags);
  // Checks the flags, and resolves any escapes.
  void settle();
  bool escapes() const { return turns_.escapes(); }

  // Beside a file, each -p is a question about it. Alone, -p is the document.
  const ScriptText& script_text() const { return script_; }
  const SchemaFlag& schema() const { return schema_; }

  // With --lines, -p stands before each line of the file.
  bool by_lines() const { return lines_; }
  std::string lines_prompt() const { return texts_.empty() ? "" : texts_[0]; }
  // The path of the input, where "-" is standard input.
  std::string path() const { return binary_file_.value_or(file_.value_or("-")); }

  // Opens the input, so that a mistake shows before a model is loaded.
  Document& open();
  // It warns once. A pipe may be slow, so this is worth calling again at the end.
  void warn_if_input_is_ignored();

 private:
  bool has_file() const { return file_ || binary_file_; }

  std::vector<std::string> texts_;
  std::optional<std::string> file_;
  std::optional<std::string> binary_file_;
  TurnFlags turns_;
  SchemaFlag schema_;
  bool raw_ = false;
  bool lines_ = false;
  bool ask_after_ = false;
  bool warned_ = false;
  ScriptText script_;
  std::optional<Document> document_;
};

}  // namespace shears
