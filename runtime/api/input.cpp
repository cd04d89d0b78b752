// The C API: text, tokens, turns, pins and questions.
#include <algorithm>

#include "runtime/api/handles.h"

using namespace shears;

namespace {

const Tokenizer& tokenizer_of(const shears_conversation& conversation) {
  return conversation.engine->core->tokenizer();
}

const TurnMarkup& markup_of(const ChatFormat& format, int role) {
  return role == SHEARS_SYSTEM ? format.system
         : role == SHEARS_USER ? format.user
                               : format.assistant;
}

Status add_text(shears_conversation& conversation, std::string_view text, Controls controls) {
  const Token bos = tokenizer_of(conversation).leading_bos();
  if (conversation.reader.empty() && bos != kNoToken)
    SHEARS_TRY(conversation.reader.add({&bos, 1}));
  conversation.state.replying = false;
  return conversation.reader.add(text, controls);
}

Status pin(shears_conversation& conversation, size_t count) {
  if (count == SHEARS_ALL_FED) {
    SHEARS_TRY(conversation.reader.check_not_cancelled());
    SHEARS_TRY(conversation.reader.end_text());
    count = to_size(conversation.reader.tokens());
  }
  SHEARS_TRY(conversation.core->cache().pin(count));
  if (count == conversation.reader.tokens()) {
    conversation.state.turn_after_pins = conversation.state.turn;
  }
  return {};
}

Status open_turn(shears_conversation& conversation, const ChatFormat& format, int role) {
  conversation.state.pins_turn = role == SHEARS_SYSTEM && conversation.reader.empty();
  conversation.state.turn = role;
  return add_text(conversation, markup_of(format, role).open, Controls::parse);
}

Status close_turn(shears_conversation& conversation, const ChatFormat& format) {
  const int role = std::exchange(conversation.state.turn, 0);
  if (role == 0) return {};
  SHEARS_TRY(add_text(conversation, markup_of(format, role).close, Controls::parse));
  SHEARS_TRY(conversation.reader.end_text());
  return conversation.state.pins_turn ? pin(conversation, SHEARS_ALL_FED) : Status();
}

// The caller did not ask for it, so it is no error that it cannot be pinned.
Status add_own_system_turn(shears_conversation& conversation, const ChatFormat& format) {
  const std::string_view prompt = tokenizer_of(conversation).default_system_prompt();
  if (prompt.empty()) return {};
  SHEARS_TRY(open_turn(conversation, format, SHEARS_SYSTEM));
  SHEARS_TRY(add_text(conversation, prompt, Controls::as_text));
  const Status closed = close_turn(conversation, format);
  return closed.code() == Code::bad_argument ? Status() : closed;
}

// Of a long question, the end is what asks.
Status add_question(shears_conversation& conversation, const GivenText& given) {
  if (given.text.empty()) return fail(Code::bad_argument, "the question is empty");
  std::string_view close;
  std::string_view reply;
  if (conversation.state.turn != 0) {
    SHEARS_LET(format, tokenizer_of(conversation).chat_format());
    close = markup_of(format, conversation.state.turn).close;
    reply = format.assistant.open;
  }
  std::array<Token, limits::kQuestionTokens> ring{};
  size_t count = 0;
  conversation.engine->core->encoder().encode(
      {{given.text, given.controls}, {close}, {reply}},
      [&](Token token) { ring[count++ % ring.size()] = token; });
  if (count > ring.size()) std::rotate(ring.begin(), &ring[count % ring.size()], ring.end());
  return conversation.core->questions().add(std::span(ring).first(std::min(count, ring.size())));
}

}  // namespace

shears_code shears_feed_text(shears_conversation* conversation, const char* text, size_t length,
                             unsigned flags, shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    SHEARS_LET(given, given_text(text, length, flags));
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    return add_text(*conversation, given.text, given.controls);
  });
}

shears_code shears_feed_tokens(shears_conversation* conversation, const shears_token* tokens,
                               size_t count, shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    SHEARS_LET(given, given_tokens(tokens, count));
    SHEARS_TRY(check_tokens(given, conversation->engine->model->shape().vocabulary));
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    conversation->state.replying = false;
    return conversation->reader.add(given);
  });
}

shears_code shears_begin_turn(shears_conversation* conversation, int role, shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    if (role < SHEARS_SYSTEM || role > SHEARS_ASSISTANT) {
      return fail(Code::bad_argument,
                  "the role is %d; it must be SHEARS_SYSTEM, SHEARS_USER or SHEARS_ASSISTANT",
                  role);
    }
    const Result<ChatFormat> format = tokenizer_of(*conversation).chat_format();
    if (!format.ok()) {
      return fail(Code::unsupported,
                  "the model has no chat template that Shears knows, so feed it "
                  "text without turns");
    }
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    if (role != SHEARS_SYSTEM && conversation->reader.empty()) {
      SHEARS_TRY(add_own_system_turn(*conversation, *format));
    }
    SHEARS_TRY(close_turn(*conversation, *format));
    return open_turn(*conversation, *format, role);
  });
}

shears_code shears_pin(shears_conversation* conversation, size_t count, shears_error* error) {
  return as_only_call(conversation, error, [&] { return pin(*conversation, count); });
}

shears_code shears_add_question(shears_conversation* conversation, const char* text, size_t length,
                                unsigned flags, shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    SHEARS_LET(given, given_text(text, length, flags));
    return add_question(*conversation, given);
  });
}

shears_code shears_add_question_tokens(shears_conversation* conversation,
                                       const shears_token* tokens, size_t count,
                                       shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    SHEARS_LET(given, given_tokens(tokens, count));
    return conversation->core->questions().add(given);
  });
}

shears_code shears_end_questions(shears_conversation* conversation, shears_error* error) {
  return as_only_call(conversation, error, [&] {
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    SHEARS_TRY(conversation->reader.read_all());
    conversation->core->questions().clear();
    return Status();
  });
}
