// The prompt of `shears run`: its flags, and the document that they name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/flags.h"
#include "tools/run/prompt_reader.h"
#include "tools/run/script.h"
#include "tools/text/text_input.h"

namespace shears {

class Prompt {
 public:
  void declare(Flags& flags);
  // Checks the flags, and resolves any escapes.
  void settle();
  bool escapes() const { return escapes_; }

  // Beside a file, each -p is a question about it. Alone, -p is the document.
  ScriptText script_text() const;

  // Opens the input, so that a mistake shows before a model is loaded.
  void open();
  void read_document(PromptReader& reader);
  // It warns once. A pipe may be slow, so this is worth calling again at the end.
  void warn_if_input_is_ignored();

 private:
  bool has_file() const { return file_ || binary_file_; }
  Controls controls() const { return special_ ? Controls::parse : Controls::as_text; }

  std::vector<std::string> texts_;
  std::optional<std::string> file_;
  std::optional<std::string> binary_file_;
  std::optional<std::string> system_;
  std::string chat_template_;
  bool reasoning_ = true;
  bool raw_ = false;
  bool special_ = false;
  bool escapes_ = false;
  bool ask_after_ = false;
  bool warned_ = false;
  std::optional<TextInput> input_;
};

}  // namespace shears
