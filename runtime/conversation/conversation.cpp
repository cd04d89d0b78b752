#include "runtime/conversation/conversation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "runtime/base/stopwatch.h"
#include "runtime/conversation/runtime.h"
#include "runtime/text/token_filter.h"
#include "runtime/text/token_list.h"

namespace shears {

Conversation::Conversation(Arena& arena, size_t chunk, const History& history)
    : prefill_(arena, chunk, history), reply_(arena) {}

void Conversation::build(Runtime& runtime, size_t index, const EngineOptions& options) {
  runtime_ = &runtime;
  engine_ = &runtime.engine();
  sequence_ = &engine_->sequences()[index];
  // Pins that took all that they can would leave the rest of the conversation a few slots.
  if (options.pins_what_fits) {
    max_system_pins_ = std::max(options.cache.max_pinned, cache().pinnable() * 3 / 4);
  }
  prefill_.build(*engine_, *sequence_,
                 options.has_checkpoints() ? &engine_->checkpoints()[index] : nullptr);
  static_cast<void>(reply_.reset());  // Only stop strings can make it fail.
}

void Conversation::begin_call() {
  prefill_.begin_call();
  prefill_.pins_before_overflow = state_.pin_turn == PinTurn::yes ? max_system_pins_ : 0;
}

uint64_t Conversation::unpinned_tokens() const {
  if (state_.pin_turn != PinTurn::yes || max_system_pins_ == 0) return state_.unpinned_tokens;
  const uint64_t pins = std::max(max_system_pins_, prefill_.pinned_tokens());
  return prefill_.tokens() - std::min(prefill_.tokens(), pins);
}

shears_statistics Conversation::statistics() const {
  return {.size = sizeof(shears_statistics),
          .position = prefill_.position(),
          .pinned = prefill_.pinned_tokens(),
          .evicted = prefill_.is_repeating() ? 0 : cache().evicted(),
          .room = cache().room(),
          .waiting_tokens = prefill_.waiting_tokens(),
          .waiting_bytes = prefill_.held_bytes(),
          .fed_bytes = prefill_.taken_bytes,
          .prompt_tokens = prefill_.prompt.tokens,
          .decoded_tokens = prefill_.decoding.tokens,
          .prompt_seconds = prefill_.prompt.seconds,
          .decode_seconds = prefill_.decoding.seconds,
          .load_evicted_slots = load_loss_.evicted,
          .load_coarsened_slots = load_loss_.coarsened,
          .load_missing_slots = load_loss_.missing,
          .unpinned_tokens = unpinned_tokens(),
          .recalled_tokens = prefill_.recalled_tokens(),
          .history_start = std::min(prefill_.history().start(), prefill_.tokens()),
          .load_forgotten_tokens = load_loss_.forgotten,
          .coarse = prefill_.is_repeating() ? 0 : cache().coarse(),
          .drafted_tokens = drafted_tokens_,
          .accepted_tokens = accepted_tokens_};
}

// ---- Input

Status Conversation::begin_turn(Speaker speaker, Markup markup) {
  if (engine_->chat().format() == nullptr) {
    return fail(Code::unsupported,
                "the model has no chat template that Shears knows; name one in the option "
                "chat_template, or feed it text without turns");
  }
  SHEARS_TRY(prefill_.check_may_read());
  SHEARS_TRY(make_way_for(speaker, markup));
  prefill_.begin_turn(speaker);
  if (markup == Markup::ours) return turns().open(speaker);
  turns().enter(speaker);
  return {};
}

Status Conversation::feed_text(std::string_view text, Controls controls) {
  SHEARS_TRY(prefill_.check_may_read());
  SHEARS_TRY(start_with(engine_->tokenizer().leading_bos()));
  // More than markup shows that a bare system turn is not the model's own.
  if (state_.pin_turn == PinTurn::if_it_fits && state_.turns.speaker == Speaker::system &&
      controls != Controls::markup && !text.empty()) {
    state_.pin_turn = PinTurn::yes;
    prefill_.pins_before_overflow = max_system_pins_;
  }
  const size_t size = text.size();
  const Status status = turns().write(text, controls);
  prefill_.taken_bytes += size - text.size();
  return status;
}

Status Conversation::feed_tokens(std::span<const Token> tokens) {
  SHEARS_TRY(check_tokens(tokens, engine_->shape().vocabulary));
  SHEARS_TRY(prefill_.check_may_read());
  state_.replying = false;
  SHEARS_TRY(turns().settle());
  return prefill_.add(tokens);
}

Status Conversation::read_ahead() {
  SHEARS_TRY(prefill_.check_may_read());
  SHEARS_TRY(prefill_.end_repeating(/*to_predict=*/true));
  SHEARS_TRY(prefill_.read_backlog());
  SHEARS_TRY(prefill_.read_settled());
  return prefill_.check_may_read();
}

Status Conversation::start_with(Token bos) {
  state_.replying = false;
  return prefill_.empty() && bos != kNoToken ? prefill_.add({&bos, 1}) : Status();
}

// Closes any open turn. A chat that starts with another speaker than the system gets the model's
// own system prompt.
Status Conversation::make_way_for(Speaker speaker, Markup markup) {
  SHEARS_TRY(prefill_.catch_up());
  const bool first = prefill_.empty() && state_.turns.speaker == Speaker::nobody;
  SHEARS_TRY(start_with(engine_->chat().bos()));
  if (markup == Markup::callers) {
    SHEARS_TRY(turns().leave());
  } else if (first && speaker != Speaker::system) {
    state_.pin_turn = PinTurn::if_it_fits;
    prefill_.begin_turn(Speaker::system);
    SHEARS_TRY(turns().open_own_system());
  }
  if (speaker == Speaker::assistant) SHEARS_TRY(recall());
  SHEARS_TRY(close_turn());
  // So that the history can say where the next turn starts.
  if (prefill_.history().capacity() > 0) SHEARS_TRY(prefill_.end_text());
  if (first && speaker == Speaker::system) {
    state_.pin_turn = markup == Markup::ours ? PinTurn::yes : PinTurn::if_it_fits;
  }
  return {};
}

// Whether anything was evicted must not depend on how far the chunks have come, so in doubt all is
// read first. After a cancel or a pause, a second call does what is left.
Status Conversation::recall() {
  if (runtime_->recall() == nullptr || state_.turns.speaker != Speaker::user) return {};
  SHEARS_TRY(turns().end_message());
  SHEARS_TRY(prefill_.end_text());
  if (prefill_.has_just_recalled() || prefill_.repeats_recall()) return {};
  SHEARS_TRY(prefill_.end_repeating());
  if (!cache().may_evict_by(prefill_.tokens())) return {};
  if (cache().evicted() == 0) SHEARS_TRY(prefill_.read_all());
  if (cache().evicted() == 0) return {};

  // Where positions end, the reply needs room too.
  const uint64_t room =
      cache().room() - std::min<uint64_t>(cache().room(), prefill_.waiting_tokens());
  const size_t max = to_size(std::min<uint64_t>(limits::kRecalledTokens, room / 2));
  const std::string_view text =
      runtime_->recall()->text_for(prefill_.history(), cache(), *engine_, max);
  SHEARS_TRY(prefill_.add_whole(text, Controls::recalled));
  return prefill_.end_text();
}

// After a cancel or a pause, a second call does what is left.
Status Conversation::close_turn() {
  SHEARS_TRY(turns().close());
  if (state_.turns.previous != Speaker::system) state_.pin_turn = PinTurn::no;
  if (state_.pin_turn == PinTurn::no) return {};
  const Status status = pin_system_turn();
  if (stopped_early(status)) return status;
  prefill_.pins_before_overflow = 0;
  const PinTurn wanted = std::exchange(state_.pin_turn, PinTurn::no);
  if (status.code() != Code::cannot_pin) return status;
  if (wanted == PinTurn::if_it_fits) return {};
  return fail(Code::cannot_pin, "%s; the option pinned_tokens makes room for a system prompt",
              status.message());
}

// ---- Pins and questions

Status Conversation::pin_system_turn() {
  SHEARS_TRY(prefill_.end_text());
  state_.unpinned_tokens = unpinned_tokens();
  if (state_.unpinned_tokens > 0) return pin_first(max_system_pins_);
  // The model's own system prompt holds no facts.
  return pin_all_fed(/*near=*/state_.pin_turn == PinTurn::yes);
}

Status Conversation::pin_first(size_t count) {
  SHEARS_TRY(prefill_.end_repeating_unless_pinned(count, /*near=*/true));
  const bool further = count > cache().asked_pins();
  SHEARS_TRY(cache().pin(count));
  if (further) state_.turns_after_pins = {};
  return {};
}

Status Conversation::pin_all_fed(bool near) {
  SHEARS_TRY(prefill_.end_text());
  const size_t count = to_size(prefill_.tokens());
  SHEARS_TRY(prefill_.end_repeating_unless_pinned(count, near));
  SHEARS_TRY(cache().pin(count, near));
  if (count == cache().asked_pins()) state_.turns_after_pins = state_.turns;
  return {};
}

Status Conversation::pin_text(std::string_view text, Controls controls) {
  SHEARS_TRY(prefill_.check_may_read());
  if (text.empty()) return fail(Code::bad_argument, "the text to pin is empty");
  SHEARS_TRY(prefill_.end_repeating());
  const Chat& chat = engine_->chat();
  TokenList pin(engine_->encoder(), Follows::whole_token, Engine::room_to_pin(*sequence_));
  const TurnState after = pin.add_aside(chat, text, controls);
  const std::span<const Token> tokens = pin.finish();
  const size_t bos = chat.bos() == kNoToken ? 0 : 1;
  SHEARS_TRY(cache().check_room_to_pin(std::max(cache().pinned(), bos) + pin.count()));

  SHEARS_TRY(chat.format() == nullptr ? start_with(engine_->tokenizer().leading_bos())
                                      : make_way_for(Speaker::user));
  SHEARS_TRY(prefill_.read_all());
  // A reset must leave the BOS before this text, unless the policy may have evicted it.
  static_cast<void>(cache().pin(bos));
  SHEARS_TRY(engine_->read_and_pin(*sequence_, pin.count()));
  prefill_.note_pin(tokens, after.previous, [&](size_t i) { return pin.is_in_message(i); });
  state_.turns = state_.turns_after_pins = after;
  return {};
}

Status Conversation::add_question(std::string_view text, Controls controls) {
  if (text.empty()) return fail(Code::bad_argument, "the question is empty");
  // Of a long question, the end is what asks.
  std::array<Token, limits::kQuestionTokens> tokens{};
  TokenList question(engine_->encoder(), Follows::text, tokens);
  question.add_question(engine_->chat(), state_.turns, text, controls);
  return add_question(question.finish());
}

// How much of the earlier turns still waits depends on the chunk and on the way back, so a question
// must not steer that.
Status Conversation::add_question(std::span<const Token> tokens) {
  if (prefill_.history().capacity() > 0) SHEARS_TRY(prefill_.read_tokens());
  return sequence_->questions().add(tokens);
}

Status Conversation::end_questions() {
  SHEARS_TRY(prefill_.check_may_read());
  SHEARS_TRY(prefill_.read_all());
  sequence_->questions().clear();
  return {};
}

// ---- The reply

Status Conversation::set_sampler(const SamplerOptions& options,
                                 std::span<const std::string_view> stops) {
  SHEARS_TRY(options.validate());
  SHEARS_TRY(reply_.reset(stops));
  state_.replying = false;
  return sequence_->sampler().set_options(options);
}

void Conversation::set_automaton(const std::optional<Automaton>& automaton) {
  automaton_ = automaton;
  state_.replying = false;
}

Status Conversation::set_logit_biases(LogitBiases biases) {
  for (const shears_logit_bias& entry : biases) {
    SHEARS_TRY(check_tokens({&entry.token, 1}, engine_->shape().vocabulary));
    if (entry.bias < INFINITY) continue;
    return fail(Code::bad_argument, "the bias of token %d is %g; it must be below infinity",
                entry.token, static_cast<double>(entry.bias));
  }
  biases_ = biases;
  return {};
}

Status Conversation::set_spelled_tokens(std::span<const Token> tokens) {
  SHEARS_TRY(check_tokens(tokens, engine_->shape().vocabulary));
  spelled_ = tokens;
  return {};
}

// A system turn that is being generated may still be pinned as it is read.
Status Conversation::read_with_draft() {
  Drafter* drafter = runtime_->drafter();
  const std::optional<Token> token = prefill_.waiting_generated();
  if (drafter == nullptr || !token || !state_.replying || state_.pin_turn != PinTurn::no ||
      prefill_.cancelled || cache().room() == 0)
    return {};
  if (!drafter->stays_with(*sequence_)) return {};
  const Stopwatch watch;
  drafter->learn_token(*token, sequence_->known_logits().first(engine_->tokenizer().size()));
  if (engine_->accept(*sequence_, *token)) {
    ++accepted_tokens_;
    prefill_.have_read(1, watch.seconds());
    return {};
  }
  const std::span<const Token> tokens =
      drafter->draft({prefill_.history(), sequence_->last_token(), *token, engine_->tokenizer(),
                      automaton_ ? &*automaton_ : nullptr, state_.automaton},
                     engine_->max_draft(*sequence_));
  drafted_tokens_ += tokens.size() - 1;
  const double before = prefill_.decoding.seconds;
  SHEARS_TRY(prefill_.read_generated(tokens));
  drafter->add_time(watch.seconds());
  prefill_.decoding.seconds = before + watch.seconds();
  return {};
}

Status Conversation::predict() {
  SHEARS_TRY(prefill_.check_may_read());
  SHEARS_TRY(read_with_draft());
  SHEARS_TRY(turns().start_reply(/*may_reason=*/!automaton_));
  SHEARS_TRY(prefill_.read_all());
  if (sequence_->has_prediction()) return {};
  return fail(Code::bad_argument, "there is nothing to predict from: feed a token first");
}

Result<std::span<const float>> Conversation::logits() {
  SHEARS_TRY(predict());
  const Stopwatch watch;
  SHEARS_TRY(engine_->complete_logits(*sequence_));
  prefill_.latest_work().seconds += watch.seconds();
  return sequence_->logits();
}

Result<Token> Conversation::draw(const TokenFilter* filter) {
  const Stopwatch watch;
  SHEARS_LET(token, engine_->sample(*sequence_, filter, biases_));
  prefill_.latest_work().seconds += watch.seconds();
  if (Drafter* drafter = runtime_->drafter()) drafter->add_time(watch.seconds());
  return token;
}

Result<Token> Conversation::sample() {
  SHEARS_TRY(predict());
  return draw(nullptr);
}

Result<shears_piece> Conversation::generate() {
  if (state_.replying && prefill_.tokens() > cache().position() && cache().room() == 0) {
    const bool full = cache().check_room(1).code() == Code::cache_full;
    return end_reply(full ? SHEARS_STOP_CACHE_FULL : SHEARS_STOP_END_OF_POSITIONS);
  }
  SHEARS_TRY(predict());
  SHEARS_LET(token, sample_allowed());
  if (engine_->tokenizer().ends_generation(token)) return end_reply(SHEARS_STOP_EOS);

  if (!state_.replying) reply_.restart();
  prefill_.add_generated(token);
  const bool last = automaton_has_ended();
  const std::string_view text = reply_.push(text_of(token), last);
  if (reply_.stopped()) return make_piece(text, token, SHEARS_STOP_STRING);
  return make_piece(text, token, last ? SHEARS_STOP_EOS : SHEARS_STOP_NONE);
}

std::string_view Conversation::text_of(Token token) const {
  const std::string_view piece = engine_->tokenizer().piece(token);
  if (!piece.empty()) return piece;
  const std::string_view spelling = engine_->tokenizer().spelled(token);
  const bool shows = std::ranges::count(spelled_, token) > 0 || reply_.is_part_of_a_stop(spelling);
  return shows ? spelling : piece;
}

shears_piece Conversation::end_reply(shears_stop stop) {
  if (!state_.replying) return make_piece({}, kNoToken, stop);
  // An automaton did not allow the U+FFFD that would stand for part of a character.
  return make_piece(automaton_ ? reply_.push({}, /*last=*/true) : reply_.flush(), kNoToken, stop);
}

// Draws the reply's next token, which the automaton takes if there is one.
Result<Token> Conversation::sample_allowed() {
  if (!automaton_) return draw(nullptr);
  if (!state_.replying) state_.automaton = automaton_->start();
  const TokenFilter filter(engine_->tokenizer(), *automaton_, state_.automaton, spelled_);
  SHEARS_LET(token, draw(&filter));
  automaton_->advance(state_.automaton, filter.bytes_of(token));
  return token;
}

bool Conversation::automaton_has_ended() const {
  return automaton_ && automaton_->accepts(state_.automaton) &&
         automaton_->next_bytes(state_.automaton).none();
}

shears_piece Conversation::make_piece(std::string_view text, Token token, shears_stop stop) {
  state_.replying = stop == SHEARS_STOP_NONE;
  const float logit = token == kNoToken ? 0 : sequence_->known_logits().values[token];
  return {sizeof(shears_piece), text.empty() ? "" : text.data(), text.size(), token, stop, logit};
}

// ---- The whole

void Conversation::copy_from(const Conversation& other) {
  if (&other == this) return;
  sequence_->copy_from(*other.sequence_);
  prefill_.copy_from(other.prefill_);
  reply_.copy_from(other.reply_);
  state_ = other.state_;
  automaton_ = other.automaton_;
  biases_ = other.biases_;
  spelled_ = other.spelled_;
}

Status Conversation::reset_to_pinned() {
  SHEARS_TRY(prefill_.end_repeating());
  const History::Range before = prefill_.history().range();
  SHEARS_TRY(prefill_.keep_only_first(cache().asked_pins()));
  state_ = {.turns = state_.turns_after_pins, .turns_after_pins = state_.turns_after_pins};
  const std::span<const Token> late_pins = sequence_->late_pins();
  SHEARS_TRY(engine_->reset_to_pinned(*sequence_));
  prefill_.note_pins_again(late_pins, before);
  return {};
}

Status Conversation::clear() {
  cache().clear();
  SHEARS_TRY(prefill_.keep_only_first(0));
  state_ = {};
  return reset_to_pinned();
}

}  // namespace shears
