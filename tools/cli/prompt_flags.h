// The flags that give `shears run` its prompt. `shears plan` takes them too.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/support/engine/engine_flags.h"
#include "tools/support/engine/request_flags.h"

namespace shears {

class PromptFlags {
 public:
  // All but those of sampling.
  void declare(Flags& flags);
  // Checks the flags, and resolves any escapes.
  void settle();

  // Beside a file, each -p is a question about it. Alone, -p is the document.
  std::span<const std::string> questions() const;
  bool asks_after() const { return ask_after_; }
  // With several questions there is a further conversation, to keep the document in.
  Needs needs(const shears_model* model, std::optional<size_t> parallel) const;

  // With --lines, -p stands before each line of the file.
  bool by_lines() const { return lines_; }
  std::string lines_prompt() const { return texts_.empty() ? "" : texts_[0]; }
  // The path of the input, where "-" is standard input.
  std::string path() const { return binary_file_.value_or(file_.value_or("-")); }

  // Opens the input, so that a mistake shows before a model is loaded.
  Document& open();
  // It warns once. A pipe may be slow, so this is worth calling again at the end.
  void warn_if_input_is_ignored();

  RequestFlags request;

 private:
  bool has_file() const { return file_ || binary_file_; }

  std::vector<std::string> texts_;
  std::optional<std::string> file_;
  std::optional<std::string> binary_file_;
  bool raw_ = false;
  bool lines_ = false;
  bool ask_after_ = false;
  bool warned_ = false;
  std::optional<Document> document_;
};

}  // namespace shears
