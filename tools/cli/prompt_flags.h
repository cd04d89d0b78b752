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

  bool by_lines() const { return lines_; }
  bool skims() const { return skims_; }
  bool summarizes() const { return summarizes_; }
  // The -p that stands before each line, or that says how to summarize.
  std::string instruction() const { return texts_.empty() ? "" : texts_[0]; }
  // Those of the input, where "-" is standard input. There is at least one.
  const std::vector<std::string>& paths() const { return paths_; }

  // Opens the input, so that a mistake shows before a model is loaded.
  Document& open();
  // It warns once. A pipe may be slow, so this is worth calling again at the end.
  void warn_if_input_is_ignored();

  RequestFlags request;

 private:
  void check_way() const;

  std::vector<std::string> texts_;
  std::vector<std::string> paths_;
  bool has_file_ = false;
  std::optional<std::string> binary_file_;
  bool raw_ = false;
  bool lines_ = false;
  bool skims_ = false;
  bool summarizes_ = false;
  bool ask_after_ = false;
  bool warned_ = false;
  std::optional<Document> document_;
};

}  // namespace shears
