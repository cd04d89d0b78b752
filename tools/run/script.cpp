#include "tools/run/script.h"

#include "tools/cli/console.h"
#include "tools/cli/failure.h"
#include "tools/text/text_coder.h"

namespace shears {
namespace {

// Raw text is a chat with no markup, whose system prompt is a paragraph of its own.
constexpr ChatFormat kRawText{.name = "raw", .system = {"", "\n\n"}, .user = {}, .assistant = {}};

// Unless told so, a small model often takes the question for more of the document.
constexpr std::string_view kQuestionLead = "\n\nAnswer this question about the text above: ";

}  // namespace

Script::Script(const Model& model, const ScriptText& text)
    : own_system_(!text.system), in_passing_(text.in_passing) {
  TextCoder coder(model);
  const Tokenizer& tokenizer = coder.tokenizer();
  const bool raw = text.raw || !tokenizer.has_chat_template();
  format_ = raw ? kRawText : unwrap(tokenizer.chat_format());

  if (tokenizer.leading_bos() != kNoToken) opening_.push_back(tokenizer.leading_bos());
  std::string_view system = raw ? "" : tokenizer.default_system_prompt();
  if (text.system) system = *text.system;
  if (!system.empty()) {
    coder.append({{format_.system.open}, {system, text.controls}, {format_.system.close}},
                 opening_);
  }
  const std::string_view lead = raw ? "\n\n" : kQuestionLead;
  for (const std::string& question : text.questions) {
    coder.append(
        {{lead}, {question, text.controls}, {format_.user.close}, {format_.assistant.open}},
        questions_.emplace_back());
  }
}

EngineOptions Script::options_from(const EngineFlags& flags, const Model& model) const {
  EngineFlags::Needs needs{.system_tokens = opening_.size(), .copies = replies() > 1 ? 1U : 0U};
  for (size_t i = 0; in_passing_ && i < questions_.size(); ++i) {
    needs.question_tokens += in_passing(i).size();
  }
  try {
    return flags.options_for(model, needs);
  } catch (const Failure&) {
    if (!own_system_) throw;
  }
  // The user did not ask for the model's own system prompt, so its pin gives way to their limits.
  needs.system_tokens = 0;
  return flags.options_for(model, needs);
}

void Script::begin(PromptReader& reader) const {
  const shears_error pinned = attempt(shears_pin, reader.conversation(), opening_.size());
  if (pinned.code != SHEARS_OK) {
    if (!own_system_) check(pinned, "-sys");
    warn("the cache is too small to pin the model's own system prompt, so it may be evicted");
  }
  for (size_t i = 0; in_passing_ && i < questions_.size(); ++i) {
    call(shears_add_question_tokens, reader.conversation(), in_passing(i).data(),
         in_passing(i).size());
  }
  reader.add(opening_);
  reader.add(format_.user.open, Controls::parse);
}

void Script::end_document(PromptReader& reader) const {
  if (questions_.empty()) return;
  call(shears_end_questions, reader.conversation());
  // Before any reply, so that a failure leaves no output.
  for (const std::vector<Token>& question : questions_) {
    if (question.size() <= statistics_of(reader.conversation()).room) continue;
    throw Failure("a question does not fit after the document; raise -c or change --policy");
  }
}

void Script::ask(size_t index, PromptReader& reader) const {
  if (questions_.empty()) {
    reader.add(format_.user.close, Controls::parse);
    reader.add(format_.assistant.open, Controls::parse);
  } else {
    reader.add(questions_[index]);
  }
  reader.finish();
}

// Of a long question, the end is what asks.
std::span<const Token> Script::in_passing(size_t index) const {
  const std::span<const Token> question = questions_[index];
  return question.last(std::min(question.size(), limits::kQuestionTokens));
}

}  // namespace shears
