#include "tools/support/engine/scheduler.h"

#include <algorithm>
#include <array>

#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"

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
  stage_ = Stage::begin_message;
  message_ = held;
  call(shears_set_read_limit, conversation_, size_t{1});
}

void Slot::abandon() {
  stage_ = Stage::free;
  call(shears_set_read_limit, conversation_, size_t{0});
  call(shears_set_automaton, conversation_, nullptr, size_t{0});  // Its bytes are the request's.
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
      if (request_->is_chat &&
          !completes(shears_begin_turn, conversation_, int{SHEARS_ASSISTANT})) {
        return false;
      }
      set_up_reply();
      return go_to(Stage::predict);
    default:
      if (!predict()) return false;
      recalled_tokens_ = statistics_of(conversation_).recalled_tokens - recalled_before_;
      sink_->on_prompt_read();
      return go_to(Stage::replying);
  }
}

bool Slot::begin_message() {
  const auto& [role, text, document] = request_->messages[message_];
  if (document != nullptr) document->require_text();
  if (role != Message::kContinued && !has_begun_turn_) {
    if (!completes(shears_begin_turn, conversation_, role)) return false;
    has_begun_turn_ = true;
  }
  const bool steers = role != SHEARS_SYSTEM && role != SHEARS_ASSISTANT;
  for (; steers && questions_added_ < request_->steering.size(); ++questions_added_) {
    const std::string& question = request_->steering[questions_added_];
    if (!completes(shears_add_question, conversation_, question.data(), question.size(),
                   request_->text_flags)) {
      return false;
    }
  }
  has_begun_turn_ = false;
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

// It removes any automaton that came with a copy of another conversation.
void Slot::set_up_reply() {
  request_->sampling.apply_to(conversation_);
  std::span<const std::byte> automaton;
  if (request_->schema) automaton = request_->schema->automaton;
  call(shears_set_automaton, conversation_, automaton.data(), automaton.size());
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
  return is_replying() && generated_tokens_ < request_->sampling.max_tokens &&
         generated_bytes_ < request_->sampling.max_bytes;
}

void Slot::generate(const shears_error& of_the_pass) {
  if (!wants_token()) return end_reply(reason::kLength);
  auto piece = sized<shears_piece>();
  const shears_error error = attempt(shears_generate, conversation_, &piece);
  // Numbers that were not finite left only the replies that had them without a prediction.
  check(error.code == SHEARS_BAD_ARGUMENT && of_the_pass.code != SHEARS_OK ? of_the_pass : error);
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
  for (size_t tried = 0; tried < slots_.size(); ++tried) {
    Slot& slot = slots_[next_reader_];
    next_reader_ = (next_reader_ + 1) % slots_.size();
    if (!slot.is_reading()) continue;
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

const Slot& Scheduler::run(const Request& request, Sink& sink) {
  Slot& slot = slots_[0];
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
