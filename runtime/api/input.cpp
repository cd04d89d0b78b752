// The C API: text, tokens, turns, pins and questions.
#include <utility>

#include "runtime/api/handles.h"
#include "runtime/text/token_list.h"

using namespace shears;

namespace {

using Pin = shears_conversation::Pin;

static_assert(static_cast<int>(Speaker::system) == SHEARS_SYSTEM &&
              static_cast<int>(Speaker::assistant) == SHEARS_ASSISTANT);

Status start_with(shears_conversation& conversation, Token bos) {
  conversation.state.replying = false;
  const bool wants_bos = conversation.reader.empty() && bos != kNoToken;
  return wants_bos ? conversation.reader.add({&bos, 1}) : Status();
}

Status feed_text(shears_conversation& conversation, GivenText given) {
  SHEARS_TRY(start_with(conversation, conversation.engine->core->tokenizer().leading_bos()));
  const size_t size = given.text.size();
  const Status status = conversation.turns().write(given.text, given.controls);
  conversation.reader.taken_bytes += size - given.text.size();
  return status;
}

Status pin_first(shears_conversation& conversation, size_t count) {
  Cache& cache = conversation.core->cache();
  const bool further = count > cache.asked_pins();
  SHEARS_TRY(cache.pin(count));
  if (further) conversation.state.turns_after_pins = {};
  return {};
}

Status pin_all_fed(shears_conversation& conversation) {
  SHEARS_TRY(conversation.reader.end_text());
  Cache& cache = conversation.core->cache();
  const size_t count = to_size(conversation.reader.tokens());
  SHEARS_TRY(cache.pin(count));
  if (count == cache.asked_pins()) conversation.state.turns_after_pins = conversation.state.turns;
  return {};
}

// After a cancel, a second call does what is left.
Status close_turn(shears_conversation& conversation) {
  SHEARS_TRY(conversation.turns().close());
  if (conversation.state.turns.previous != Speaker::system) conversation.state.pin_turn = Pin::no;
  if (conversation.state.pin_turn == Pin::no) return {};
  const Status status = pin_all_fed(conversation);
  if (status.code() == Code::cancelled) return status;
  const Pin wanted = std::exchange(conversation.state.pin_turn, Pin::no);
  if (status.code() != Code::cannot_pin) return status;
  if (wanted == Pin::if_it_fits) return {};
  return fail(Code::cannot_pin, "%s; the option pinned_tokens makes room for a system prompt",
              status.message());
}

// Closes any open turn. A chat that starts with another speaker than the system gets the model's
// own system prompt.
Status make_way_for(shears_conversation& conversation, Speaker speaker) {
  SHEARS_TRY(conversation.reader.catch_up());
  const bool first =
      conversation.reader.empty() && conversation.state.turns.speaker == Speaker::nobody;
  SHEARS_TRY(start_with(conversation, conversation.engine->core->chat().bos()));
  if (first && speaker != Speaker::system) {
    conversation.state.pin_turn = Pin::if_it_fits;
    SHEARS_TRY(conversation.turns().open_own_system());
  }
  SHEARS_TRY(close_turn(conversation));
  if (first && speaker == Speaker::system) conversation.state.pin_turn = Pin::yes;
  return {};
}

Status pin_text(shears_conversation& conversation, const GivenText& given) {
  if (given.text.empty()) return fail(Code::bad_argument, "the text to pin is empty");
  Engine& engine = *conversation.engine->core;
  Cache& cache = conversation.core->cache();
  TokenList pin(engine.encoder(), Follows::whole_token, Engine::room_to_pin(*conversation.core));
  const TurnState after = pin.add_aside(engine.chat(), given.text, given.controls);
  pin.finish();
  const size_t bos = engine.chat().bos() == kNoToken ? 0 : 1;
  SHEARS_TRY(cache.check_room_to_pin(std::max(cache.pinned(), bos) + pin.count()));

  SHEARS_TRY(engine.chat().format() == nullptr
                 ? start_with(conversation, engine.tokenizer().leading_bos())
                 : make_way_for(conversation, Speaker::user));
  SHEARS_TRY(conversation.reader.read_all());
  // A reset must leave the BOS before this text, unless the policy may have evicted it.
  static_cast<void>(cache.pin(bos));
  SHEARS_TRY(engine.read_and_pin(*conversation.core, pin.count()));
  conversation.state.turns = conversation.state.turns_after_pins = after;
  return {};
}

Status add_question(shears_conversation& conversation, const GivenText& given) {
  if (given.text.empty()) return fail(Code::bad_argument, "the question is empty");
  Engine& engine = *conversation.engine->core;
  // Of a long question, the end is what asks.
  std::array<Token, limits::kQuestionTokens> tokens{};
  TokenList question(engine.encoder(), Follows::text, tokens);
  question.add_question(engine.chat(), conversation.state.turns, given.text, given.controls);
  return conversation.core->questions().add(question.finish());
}

}  // namespace

shears_code shears_feed_text(shears_conversation* conversation, const char* text, size_t length,
                             unsigned flags, shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    SHEARS_LET(given, given_text(text, length, flags));
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    return feed_text(*conversation, given);
  });
}

shears_code shears_feed_tokens(shears_conversation* conversation, const shears_token* tokens,
                               size_t count, shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    SHEARS_LET(given, given_tokens(tokens, count));
    SHEARS_TRY(check_tokens(given, conversation->engine->model->shape().vocabulary));
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    conversation->state.replying = false;
    SHEARS_TRY(conversation->turns().settle());
    return conversation->reader.add(given);
  });
}

shears_code shears_read_ahead(shears_conversation* conversation, shears_error* error) {
  return as_only_call(conversation, error, [&] {
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    SHEARS_TRY(conversation->reader.read_settled());
    return conversation->reader.check_not_cancelled();
  });
}

shears_code shears_begin_turn(shears_conversation* conversation, int role, shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    if (role < SHEARS_SYSTEM || role > SHEARS_ASSISTANT) {
      return fail(Code::bad_argument,
                  "the role is %d; it must be SHEARS_SYSTEM, SHEARS_USER or SHEARS_ASSISTANT",
                  role);
    }
    if (conversation->engine->core->chat().format() == nullptr) {
      return fail(Code::unsupported,
                  "the model has no chat template that Shears knows; name one in the option "
                  "chat_template, or feed it text without turns");
    }
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    SHEARS_TRY(make_way_for(*conversation, static_cast<Speaker>(role)));
    return conversation->turns().open(static_cast<Speaker>(role));
  });
}

shears_code shears_pin(shears_conversation* conversation, size_t count, shears_error* error) {
  return as_only_call(conversation, error, [&] {
    if (count != SHEARS_ALL_FED) return pin_first(*conversation, count);
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    return pin_all_fed(*conversation);
  });
}

shears_code shears_pin_text(shears_conversation* conversation, const char* text, size_t length,
                            unsigned flags, shears_error* error) {
  return as_only_call(conversation, error, [&]() -> Status {
    SHEARS_LET(given, given_text(text, length, flags));
    SHEARS_TRY(conversation->reader.check_not_cancelled());
    return pin_text(*conversation, given);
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
