// What stands around a document: the system turn before it, and the questions after it.
//
// Their tokens are counted before there is an engine, because its plan makes room for them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/decode/engine.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/engine/prompt_reader.h"

namespace shears {

struct ScriptText {
  std::optional<std::string> system{};  // The default is the model's own.
  std::vector<std::string> questions{};
  std::string instruction{};    // It follows the document, before any question.
  std::string chat_template{};  // The default is the model's own, or raw text if it has none.
  bool reasoning = true;
  Controls controls = Controls::as_text;
  bool in_passing = true;  // Whether the questions steer what is kept of the document.
};

// With what leads to it from the document.
std::string lead_to_question(std::string_view question, bool raw);

// A use is begin(), the document through the same reader, end_document(), and then ask() on that
// conversation or on copies of it. None of these allocates.
class Script {
 public:
  Script(const Model& model, ScriptText text);

  // The options of `flags`, with room for `needs`, the pins and the questions. With several
  // questions there is a further conversation, to keep the document in.
  EngineOptions options_from(const EngineFlags& flags, const Model& model,
                             EngineFlags::Needs needs = {}) const;

  // The reader's conversation is empty. The first stops before the user's turn.
  void begin_system(PromptReader& reader) const;
  void begin(PromptReader& reader) const;
  void end_document(PromptReader& reader) const;
  // Reads up to where reply `index` starts.
  void ask(size_t index, PromptReader& reader) const;

  const ScriptText& text() const { return text_; }
  bool is_raw() const { return chat_.name == kRawFormat; }
  // Of all that decides how a document is read.
  uint64_t hash() const;

  // One for each question, or one to the document itself.
  size_t replies() const { return std::max<size_t>(questions_.size(), 1); }
  // Whether questions choose what is kept under `policy`.
  bool steers(const Policy& policy) const {
    return text_.in_passing && !questions_.empty() && policy.voted_share > 0;
  }

 private:
  struct Question {
    std::string text;  // With what leads to it from the document.
    size_t tokens;     // As far as the reply.
  };

  ScriptText text_;
  uint64_t max_positions_;
  ChatChoice chat_;
  bool skips_reasoning_ = false;  // Whether that changes the format.
  size_t opening_tokens_ = 0;     // BOS and the system turn.
  std::vector<Question> questions_;
};

}  // namespace shears
