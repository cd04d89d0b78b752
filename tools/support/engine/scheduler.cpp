#include "tools/support/engine/scheduler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

// A request that keeps up reads ahead after this much of a document.
constexpr size_t kKeepUpBytes = 1024;

// Calls a function that may read. Returns false if it was paused.
template <class Function, class... Arguments>
bool completes(Function function, Arguments... arguments) {
  const shears_error error = attempt(function, arguments...);
  if (error.code == SHEARS_PAUSED) return false;
  check(error);
  return true;
}

const char* reason_of(shears_stop stop) {
  // clang-format off
  switch (stop) {
    case SHEARS_STOP_EOS:              return reason::kEos;
    case SHEARS_STOP_STRING:           return reason::kStop;
    case SHEARS_STOP_CACHE_FULL:       return reason::kCacheFull;
    case SHEARS_STOP_END_OF_POSITIONS: return reason::kEndOfPositions;
    default:                           return nullptr;
  }
  // clang-format on
}

// Gives `use` the options with their stops. Too many stops are refused by their count alone.
template <class Use>
auto with_stops(const Sampling& sampling, Use use) {
  std::array<const char*, SHEARS_MAX_STOPS> texts{};
  for (size_t i = 0; i < std::min(texts.size(), sampling.stops.size()); ++i) {
    texts[i] = sampling.stops[i].c_str();
  }
  shears_sampler_options options = sampling.options;
  options.stops = texts.data();
  options.stop_count = sampling.stops.size();
  return use(&options);
}

// Numbers that were not finite leave only the replies that had them without a prediction.
void check_prediction(const shears_error& error, const shears_error& of_the_pass) {
  check(error.code == SHEARS_BAD_ARGUMENT && of_the_pass.code != SHEARS_OK ? of_the_pass : error);
}

// The probabilities of the next token.
class NextToken {
 public:
  NextToken(shears_conversation* conversation, const Sampling& sampling,
            const shears_error& of_the_pass)
      : size_(1 + sampling.top_logprobs.value_or(0)) {
    check_prediction(attempt(shears_logits, conversation, &logits_), of_the_pass);
    const std::span all(logits_, sampling.vocabulary);
    const float max = std::ranges::max(all);
    double total = 0;
    for (const float logit : all) total += std::exp(logit - max);
    log_total_ = max + std::log(total);

    size_ = std::min(size_, 1 + all.size());
    list_.fill({SHEARS_NO_TOKEN, -INFINITY});
    for (size_t token = 0; token < all.size() && size_ > 1; ++token) {
      const float value = logprob_of(all[token]);
      for (size_t at = size_ - 1; at > 0 && value > list_[at].value; --at) {
        list_[at + 1] = std::exchange(list_[at], {static_cast<shears_token>(token), value});
      }
    }
  }

  // Only until the conversation changes.
  float logit_of(shears_token token) const { return logits_[token]; }
  std::span<const Logprob> list_for(shears_token token, double logit) {
    list_[0] = {token, logprob_of(logit)};
    return std::span(list_).first(size_);
  }

 private:
  float logprob_of(double logit) const { return static_cast<float>(logit - log_total_); }

  const float* logits_ = nullptr;
  double log_total_;
  size_t size_;
  std::array<Logprob, limits::kTopLogprobs + 2> list_;  // The last is for one that drops out.
};

}  // namespace

shears_error Sampling::validate() const {
  return with_stops(*this, [](auto* all) { return attempt(shears_check_sampler, all); });
}

void Sampling::apply_to(shears_conversation* conversation) const {
  with_stops(*this, [&](auto* all) { call(shears_set_sampler, conversation, all); });
}

// ---- A slot: the prompt

void Slot::start(const Request& request, Sink& sink, size_t held) {
  *this = Slot(conversation_);
  request_ = &request;
  sink_ = &sink;
  stage_ = request.script == nullptr ? Stage::begin_message : Stage::script;
  message_ = held;
  recalled_before_ = statistics_of(conversation_).recalled_tokens;
  call(shears_set_read_limit, conversation_, size_t{1});
}

void Slot::abandon() {
  stage_ = Stage::free;
  call(shears_set_read_limit, conversation_, size_t{0});
  // These lie in the request.
  call(shears_set_automaton, conversation_, nullptr, size_t{0});
  call(shears_set_logit_biases, conversation_, nullptr, size_t{0});
  call(shears_set_spelled_tokens, conversation_, nullptr, size_t{0});
}

void Slot::finish() {
  abandon();
  sink_->on_end();
}

template <class Work>
void Slot::or_fail(Work work) {
  try {
    work();
  } catch (...) {
    abandon();
    sink_->on_failure();
  }
}

void Slot::read_chunk() {
  or_fail([&] {
    while (is_reading() && advance()) continue;
    if (is_reading()) sink_->on_chunk_read();
  });
}

bool Slot::advance() {
  const auto go_to = [&](Stage stage, std::string_view text = {}) {
    stage_ = stage;
    text_ = text;
    return true;
  };
  switch (stage_) {
    case Stage::script:
      if (!run_script()) return false;
      if (request_->goal == Request::Goal::reply) set_up_reply();
      return go_to(request_->goal == Request::Goal::reply ? Stage::predict : Stage::end_document);
    case Stage::begin_message:
      if (message_ == request_->messages.size()) return go_to(Stage::end_document);
      return begin_message() && go_to(Stage::feed_message, request_->messages[message_].text);
    case Stage::feed_message:
      if (!feed_message()) return false;
      ++message_;
      return go_to(Stage::begin_message);
    case Stage::end_document:
      if (!end_document()) return false;
      if (request_->goal == Request::Goal::reply) {
        recalled_before_ = statistics_of(conversation_).recalled_tokens;
        return go_to(Stage::instruction, request_->instruction);
      }
      finish();
      return true;
    case Stage::instruction:
      return feed(SHEARS_UNSEARCHED) && go_to(Stage::question, request_->question);
    case Stage::question:
      return feed(request_->text_flags) && go_to(Stage::begin_reply);
    case Stage::begin_reply:
      if (!completes(shears_begin_turn, conversation_, int{SHEARS_ASSISTANT})) return false;
      set_up_reply();
      return go_to(Stage::predict);
    default:
      if (!predict()) return false;
      recalled_tokens_ = statistics_of(conversation_).recalled_tokens - recalled_before_;
      if (tokens_fed_ < request_->scored_tokens.size()) return go_to(Stage::scoring);
      sink_->on_prompt_read();
      return go_to(Stage::replying);
  }
}

bool Slot::run_script() {
  const Script& script = *request_->script;
  for (; message_ < script.steps.size(); ++message_, has_begun_ = false) {
    if (!std::exchange(has_begun_, true)) text_ = script.text_of(message_, message_ + 1);
    if (!run_step(script.steps[message_])) return false;
  }
  tokens_fed_ = 0;
  return true;
}

bool Slot::run_step(Script::Step step) {
  switch (step.op) {
    case Script::Op::text:
      return feed(step.argument);
    case Script::Op::tokens:
      return feed_tokens();
    case Script::Op::turn:
      if (!completes(shears_begin_turn, conversation_, step.argument | SHEARS_BARE)) return false;
      if (step.argument == SHEARS_USER)
        recalled_before_ = statistics_of(conversation_).recalled_tokens;
      return true;
    case Script::Op::steer:
      return steer();
    case Script::Op::end_document:
      return completes(shears_end_questions, conversation_);
    default:
      return completes(shears_recall, conversation_);
  }
}

// No text comes before a script's tokens, so all that the conversation gains are those.
bool Slot::feed_tokens() {
  const auto taken = [&] {
    const shears_statistics now = statistics_of(conversation_);
    return now.position + now.waiting_tokens;
  };
  const std::vector<shears_token>& tokens = request_->script->tokens;
  const uint64_t before = taken();
  const bool whole = completes(shears_feed_tokens, conversation_, tokens.data() + tokens_fed_,
                               tokens.size() - tokens_fed_);
  tokens_fed_ = std::min(tokens.size(), tokens_fed_ + static_cast<size_t>(taken() - before));
  return whole;
}

bool Slot::steer() {
  for (; questions_added_ < request_->steering.size(); ++questions_added_) {
    const std::string& question = request_->steering[questions_added_];
    if (!completes(shears_add_question, conversation_, question.data(), question.size(),
                   request_->text_flags)) {
      return false;
    }
  }
  return true;
}

bool Slot::begin_message() {
  const auto& [role, text, document] = request_->messages[message_];
  if (document != nullptr) document->require_text();
  if (role != Message::kContinued && !has_begun_) {
    if (!completes(shears_begin_turn, conversation_, role)) return false;
    has_begun_ = true;
  }
  if (role != SHEARS_SYSTEM && role != SHEARS_ASSISTANT && !steer()) return false;
  has_begun_ = false;
  return true;
}

bool Slot::feed_message() {
  Document* document = request_->messages[message_].document;
  while (feed(request_->text_flags)) {
    if (must_read_ahead_ && !completes(shears_read_ahead, conversation_)) return false;
    if (document != nullptr) text_ = document->read(request_->keeps_up ? kKeepUpBytes : UINT64_MAX);
    must_read_ahead_ = request_->keeps_up && text_.size() == kKeepUpBytes;
    if (text_.empty()) return true;
  }
  return false;
}

bool Slot::end_document() {
  using enum Request::Goal;
  if (request_->goal == feed) return true;
  if (request_->goal == read_ahead) return completes(shears_read_ahead, conversation_);
  const bool has_document =
      request_->goal == end_document || questions_added_ > 0 || !request_->question.empty();
  return !has_document || completes(shears_end_questions, conversation_);
}

bool Slot::feed(unsigned flags) {
  if (text_.empty()) return true;
  const uint64_t before = statistics_of(conversation_).fed_bytes;
  const bool whole = completes(shears_feed_text, conversation_, text_.data(), text_.size(), flags);
  text_.remove_prefix(static_cast<size_t>(statistics_of(conversation_).fed_bytes - before));
  return whole;
}

// It removes what came with a copy of another conversation.
void Slot::set_up_reply() {
  request_->sampling.apply_to(conversation_);
  std::span<const std::byte> automaton;
  if (request_->schema) automaton = request_->schema->automaton;
  call(shears_set_automaton, conversation_, automaton.data(), automaton.size());
  const std::span biases = request_->sampling.biases;
  call(shears_set_logit_biases, conversation_, biases.data(), biases.size());
  const std::span spelled = request_->spelled_tokens;
  call(shears_set_spelled_tokens, conversation_, spelled.data(), spelled.size());
}

bool Slot::predict() {
  const float* logits = nullptr;
  const shears_error error = attempt(shears_logits, conversation_, &logits);
  if (error.code == SHEARS_BAD_ARGUMENT) throw ApiError(error.code, "the prompt has no tokens");
  if (error.code != SHEARS_PAUSED) check(error);
  return error.code == SHEARS_OK;
}

// ---- A slot: the reply

bool Slot::wants_token() const {
  if (stage_ == Stage::scoring) return true;
  return is_replying() && generated_tokens_ < request_->sampling.max_tokens &&
         generated_bytes_ < request_->sampling.max_bytes;
}

// Each token needs a prediction, so they are read as a reply's are.
void Slot::score_token(const shears_error& of_the_pass) {
  NextToken prediction(conversation_, request_->sampling, of_the_pass);
  const shears_token token = request_->scored_tokens[tokens_fed_++];
  sink_->on_logprobs(prediction.list_for(token, prediction.logit_of(token)));
  call(shears_feed_tokens, conversation_, &token, size_t{1});
  if (tokens_fed_ == request_->scored_tokens.size()) stage_ = Stage::predict;
}

void Slot::generate(const shears_error& of_the_pass) {
  if (stage_ == Stage::scoring) return score_token(of_the_pass);
  if (!wants_token()) return end_reply(reason::kLength);
  std::optional<NextToken> prediction;
  if (request_->sampling.top_logprobs) {
    const shears_statistics now = statistics_of(conversation_);
    if (now.waiting_tokens <= now.room)
      prediction.emplace(conversation_, request_->sampling, of_the_pass);
  }
  auto piece = sized<shears_piece>();
  check_prediction(attempt(shears_generate, conversation_, &piece), of_the_pass);
  if (prediction && piece.token != SHEARS_NO_TOKEN) {
    sink_->on_logprobs(prediction->list_for(piece.token, piece.logit));
  }
  if (piece.token != SHEARS_NO_TOKEN) ++generated_tokens_;
  generated_bytes_ += piece.length;
  stop_reason_ = reason_of(piece.stop);
  const bool is_read = sink_->on_text({piece.text, piece.length});
  if (stop_reason_ != nullptr) return finish();
  if (!is_read) end_reply(interrupted() ? reason::kInterrupted : reason::kOutputClosed);
}

void Slot::end_reply(const char* why) {
  auto piece = sized<shears_piece>();
  call(shears_end_reply, conversation_, &piece);
  stop_reason_ = why;
  sink_->on_text({piece.text, piece.length});
  finish();
}

// ---- The scheduler

Scheduler::Scheduler(shears_engine* engine) : engine_(engine) {
  while (shears_conversation* next = shears_engine_conversation(engine, slots_.size())) {
    slots_.emplace_back(next);
  }
  batch_.reserve(slots_.size());
}

bool Scheduler::read_chunk() {
  const bool is_busy = std::ranges::any_of(
      slots_, [](const Slot& slot) { return !slot.is_free() && !slot.is_background_; });
  for (size_t tried = 0; tried < slots_.size(); ++tried) {
    Slot& slot = slots_[next_reader_];
    next_reader_ = (next_reader_ + 1) % slots_.size();
    if (!slot.is_reading() || (slot.is_background_ && is_busy)) continue;
    slot.read_chunk();
    return slot.is_reading();
  }
  return false;
}

bool Scheduler::decode() {
  batch_.clear();
  for (const Slot& slot : slots_) {
    if (slot.wants_token()) batch_.push_back(slot.conversation());
  }
  const shears_error pass = attempt(shears_read_together, engine_, batch_.data(), batch_.size());
  for (Slot& slot : slots_) {
    if (slot.is_replying()) slot.or_fail([&] { slot.generate(pass); });
  }
  return std::ranges::any_of(slots_, &Slot::is_replying);
}

void Scheduler::step() {
  const Stopwatch reading;
  const double owed_seconds = read_chunk() ? reading.seconds() : 0;
  const Stopwatch decoding;
  while (decode() && decoding.seconds() < owed_seconds) continue;
}

const Slot& Scheduler::run(const Request& request, Sink& sink, Slot& slot) {
  slot.start(request, sink);
  while (slot.is_reading()) {
    slot.or_fail(throw_if_interrupted);
    read_chunk();
  }
  while (decode()) {
    if (interrupted()) slot.or_fail([&] { slot.end_reply(reason::kInterrupted); });
  }
  return slot;
}

}  // namespace shears
