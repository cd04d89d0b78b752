// The C API: text, tokens, turns, pins and questions.
#include <algorithm>

#include "runtime/api/handles.h"

using namespace shears;

namespace {

using Pin = shears_conversation::Pin;

const Tokenizer& tokenizer_of(const shears_conversation& conversation) {
  return conversation.engine->core->tokenizer();
}

const TurnMarkup& markup_of(const ChatFormat& format, int role) {
  return role == SHEARS_SYSTEM ? format.system
         : role == SHEARS_USER ? format.user
                               : format.assistant;
}

Status start_text(shears_conversation& conversation) {
  conversation.state.replying = false;
  const Token bos = tokenizer_of(conversation).leading_bos();
  const bool wants_bos = conversation.reader.empty() && bos != kNoToken;
  return wants_bos ? conversation.reader.add({&bos, 1}) : Status();
}

Status add_markup(shears_conversation& conversation, std::string_view markup) {
  SHEARS_TRY(start_text(conversation));
  return conversation.reader.add_whole(markup, Controls::parse);
}

// `turn` is the one that is open where the pins end.
Status pin(shears_conversation& conversation, size_t count, int turn) {
  Cache& cache = conversation.core->cache();
  const bool further = count > cache.asked_pins();
  SHEARS_TRY(cache.pin(count));
  if (further) conversation.state.turn_after_pins = turn;
  return {};
}

Status pin_all_fed(shears_conversation& conversation) {
  SHEARS_TRY(conversation.reader.end_text());
  return pin(conversation, to_size(conversation.reader.tokens()), conversation.state.turn);
}

Status open_turn(shears_conversation& conversation, const ChatFormat& format, int role) {
  const bool pins = role == SHEARS_SYSTEM && conversation.reader.empty();
  conversation.state.pin_turn = pins ? Pin::yes : Pin::no;
  conversation.state.turn = role;
  return add_markup(conversation, markup_of(format, role).open);
}

// After a cancel, a second call does what is left.
Status close_turn(shears_conversation& conversation, const ChatFormat& format) {
  if (const int role = std::exchange(conversation.state.turn, 0); role != 0) {
    SHEARS_TRY(add_markup(conversation, markup_of(format, role).close));
  }
  if (conversation.state.pin_turn == Pin::no) return {};
  const Status status = pin_all_fed(conversation);
  if (status.code() == Code::cancelled) return status;
  const Pin wanted = std::exchange(conversation.state.pin_turn, Pin::no);
  if (status.code() != Code::cannot_pin) return status;
  if (wanted == Pin::if_it_fits) return {};
  return fail(Code::cannot_pin, "%s; the option pinned_tokens makes room for a system prompt",
              status.message());
}

Status open_own_system_turn(shears_conversation& conversation, const ChatFormat& format) {
  const std::string_view prompt = tokenizer_of(conversation).default_system_prompt();
  if (prompt.empty()) return {};
  SHEARS_TRY(open_turn(conversation, format, SHEARS_SYSTEM));
  conversation.state.pin_turn = Pin::if_it_fits;
  return conversation.reader.add_whole(prompt, Controls::as_text);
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
    SHEARS_TRY(start_text(*conversation));
    return conversation->reader.add(given.text, given.controls);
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
    SHEARS_TRY(conversation->reader.catch_up());
    if (role != SHEARS_SYSTEM && conversation->reader.empty()) {
      SHEARS_TRY(open_own_system_turn(*conversation, *format));
    }
    SHEARS_TRY(close_turn(*conversation, *format));
    return open_turn(*conversation, *format, role);
  });
}

shears_code shears_pin(shears_conversation* conversation, size_t count, shears_error* error) {
  return as_only_call(conversation, error, [&] {
    if (count != SHEARS_ALL_FED) return pin(*conversation, count, 0);
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    return pin_all_fed(*conversation);
  });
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
