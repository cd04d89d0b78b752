#include "tools/support/engine/script.h"

#include "runtime/base/status.h"
#include "runtime/text/token_list.h"
#include "tools/lab/measure/text_coder.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

const ChatFormat& format_for(std::string_view jinja, const std::string& name, bool reasoning) {
  const bool raw = name.empty() && jinja.empty();
  const ChatChoice choice{raw ? kRawFormat : name, reasoning};
  if (const ChatFormat* format = unwrap(choose_chat_format(jinja, choice))) return *format;
  throw Failure(std::string("the model's chat template is none that Shears knows. Name the nearest "
                            "with --chat-template NAME, or continue raw text with -no-cnv.\n"
                            "The names are ") +
                NameList(chat_formats(), &ChatFormat::name).c_str());
}

}  // namespace

// Unless told so, a small model often takes the question for more of the document.
std::string lead_to_question(std::string_view question, bool raw) {
  return (raw ? "\n\n" : "\n\nAnswer this question about the text above: ") + std::string(question);
}

Script::Script(const Model& model, ScriptText text)
    : text_(std::move(text)), max_positions_(model.shape().max_positions()) {
  const Vocabulary vocabulary = unwrap(Vocabulary::read(model.gguf()));
  const std::string_view jinja = vocabulary.chat_template();
  const ChatFormat& format = format_for(jinja, text_.chat_template, text_.reasoning);
  skips_reasoning_ = &format != &format_for(jinja, text_.chat_template, true);
  const bool raw = format.name == kRawFormat;
  chat_ = {format.name, text_.reasoning};
  TextCoder coder(vocabulary);
  LaidOut<Chat> chat(vocabulary, &format);
  chat->build(vocabulary, coder.tokenizer());

  const bool has_bos = chat->bos() != kNoToken;
  TokenList opening(coder.encoder(), has_bos && !raw ? Follows::whole_token : Follows::nothing);
  TurnState state;
  Turns turns(*chat, state, opening);
  check(text_.system ? turns.open(Speaker::system) : turns.open_own_system());
  std::string_view system = text_.system ? *text_.system : std::string_view();
  check(turns.write(system, text_.controls));
  check(turns.close());
  opening.finish();
  opening_tokens_ = opening.count() + (has_bos ? 1 : 0);

  state.speaker = Speaker::user;
  for (const std::string& question : text_.questions) {
    std::string led = lead_to_question(question, raw);
    TokenList tail(coder.encoder(), Follows::text);
    tail.add_question(*chat, state, led, text_.controls);
    tail.finish();
    questions_.push_back({std::move(led), tail.count()});
  }
}

EngineOptions Script::options_from(const EngineFlags& flags, const Model& model,
                                   EngineFlags::Needs needs) const {
  needs.system_tokens = opening_tokens_;
  needs.copies += replies() > 1 ? 1 : 0;
  needs.chat = chat_;
  for (const Question& question : questions_) {
    if (text_.in_passing)
      needs.question_tokens += std::min(question.tokens, limits::kQuestionTokens);
  }
  // The user asked neither for spare pins nor for the model's own system prompt, so those give way
  // to their limits.
  while (true) {
    try {
      return flags.options_for(model, needs);
    } catch (const Failure&) {
      if (needs.spare_pins == 0 && (text_.system || needs.system_tokens == 0)) throw;
    }
    (needs.spare_pins > 0 ? needs.spare_pins : needs.system_tokens) = 0;
  }
}

uint64_t Script::hash() const {
  Hash hash;
  const auto add = [&](const std::string& text) {
    hash.add(text.size());
    hash.add(text);
  };
  hash.add((text_.system ? 1 : 0) + (text_.controls == Controls::parse ? 2 : 0) +
           (skips_reasoning_ ? 4 : 0));
  if (text_.system) add(*text_.system);
  for (size_t i = 0; text_.in_passing && i < questions_.size(); ++i) add(text_.questions[i]);
  return hash.value();
}

void Script::begin_system(PromptReader& reader) const {
  const shears_error pinned = attempt(shears_pin, reader.conversation(), opening_tokens_);
  if (pinned.code != SHEARS_OK) {
    if (text_.system) check(pinned, "-sys");
    warn("the cache is too small to pin the model's own system prompt, so it may be evicted");
  }
  if (text_.system) {
    reader.begin_turn(SHEARS_SYSTEM);
    reader.add(*text_.system, text_.controls);
  }
}

void Script::begin(PromptReader& reader) const {
  begin_system(reader);
  reader.begin_turn(SHEARS_USER);
  for (size_t i = 0; text_.in_passing && i < questions_.size(); ++i) {
    const std::string& text = questions_[i].text;
    call(shears_add_question, reader.conversation(), text.data(), text.size(),
         flags_of(text_.controls));
  }
}

void Script::end_document(PromptReader& reader) const {
  if (questions_.empty()) return;
  call(shears_end_questions, reader.conversation());
  // Before any reply, so that a failure leaves no output.
  const shears_statistics now = statistics_of(reader.conversation());
  for (const Question& question : questions_) {
    if (question.tokens <= now.room) continue;
    throw Failure(
        now.position + now.room == max_positions_
            ? "a question does not fit after the document in the model's learned positions"
            : "a question does not fit after the document; raise -c or change --policy");
  }
}

void Script::ask(size_t index, PromptReader& reader) const {
  if (!text_.instruction.empty()) reader.add(text_.instruction, Controls::as_text);
  if (!questions_.empty()) reader.add(questions_[index].text, text_.controls);
  reader.begin_turn(SHEARS_ASSISTANT);
  reader.finish();
}

}  // namespace shears
