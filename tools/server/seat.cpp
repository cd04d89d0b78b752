#include "tools/server/seat.h"

#include "runtime/base/limits.h"

namespace shears {

Seat::Seat(shears_conversation* conversation, const Terms& terms)
    : conversation_(conversation), terms_(terms) {}

template <class Work>
void Seat::or_fail(Work work) {
  try {
    work();
  } catch (const HttpError& error) {
    fail(error);
  } catch (const PromptTooLong& error) {
    fail({400, "context_length_exceeded", error.what(),
          job_->request.form.is_chat ? "messages" : "prompt"});
  } catch (const std::exception& error) {
    fail({500, "internal_error", error.what()});
  }
}

void Seat::take(Job job, uint64_t turn) {
  job_ = std::move(job);
  turn_ = turn;
  held_.reset();
  text_.clear();
  usage_ = {};
  at_start_ = statistics_of(conversation_);
  ++terms_.metrics.busy_seats;
}

void Seat::go_on_with(Job job, uint64_t turn) {
  const size_t held_turns = held_->turns;
  take(std::move(job), turn);
  or_fail([&] { prepare(held_turns); });
}

void Seat::start(Job job, uint64_t turn, const Seat* donor) {
  take(std::move(job), turn);
  or_fail([&] {
    const Transcript& transcript = job_->request.transcript;
    if (donor == nullptr) check_system_prompt();
    pinned_.reset();
    if (donor != nullptr) {
      call(shears_copy, conversation_, donor->conversation_);
      call(shears_reset, conversation_);
      pinned_ = transcript.pins();
      return prepare(transcript.system_turns());
    }
    call(shears_clear, conversation_);
    call(shears_pin, conversation_, terms_.keep);
    // What --keep pins may be a user's text, which no other may start from.
    if (terms_.keep == 0) to_pin_ = transcript.pins();
    prepare(0);
  });
}

// The library would refuse it too, but only once all of it was read.
void Seat::check_system_prompt() const {
  const Transcript& transcript = job_->request.transcript;
  if (transcript.system_turns() == 0) return;
  const std::string& text = transcript.turns[0].text;
  size_t tokens = 0;
  call(shears_tokenize, terms_.engine, text.data(), text.size(), terms_.text_flags, nullptr, 0,
       &tokens);
  if (tokens <= terms_.pinnable) return;
  throw system_prompt_too_long("it has " + std::to_string(tokens) + " tokens, and the room is " +
                               std::to_string(terms_.pinnable));
}

void Seat::prepare(size_t held_turns) {
  const Request& request = job_->request;
  request.sampling.apply_to(conversation_);
  const std::vector<std::byte>& automaton = request.automaton;
  call(shears_set_automaton, conversation_, automaton.empty() ? nullptr : automaton.data(),
       automaton.size());
  const shears_statistics now = statistics_of(conversation_);
  usage_.cached_tokens = now.position + now.waiting_tokens;
  at_start_.evicted = now.evicted;
  feed_.emplace(conversation_, request.transcript, held_turns, terms_.text_flags,
                terms_.has_raw_turns);
}

void Seat::read_a_chunk() {
  or_fail([&] {
    const bool is_read = feed_->read_a_chunk();
    const shears_statistics now = statistics_of(conversation_);
    // A blank system prompt leaves at most a BOS, and a chat that starts so gets the model's own.
    const bool has_pins = now.pinned > 1 && now.position >= now.pinned;
    if (to_pin_ && feed_->is_past_system() && has_pins)
      pinned_ = std::exchange(to_pin_, std::nullopt);
    if (!is_read) return;
    feed_.reset();
    usage_.prompt_tokens = now.position;
    reply_.emplace(conversation_, job_->request.sampling.max_tokens);
  });
}

void Seat::generate_a_token() {
  or_fail([&] {
    const bool has_room = text_.size() < limits::kServedReplyBytes;
    const std::string_view piece = has_room ? reply_->step() : reply_->end(reason::kLength);
    text_ += piece;
    usage_.completion_tokens = reply_->tokens();
    usage_.evicted = statistics_of(conversation_).evicted;
    const char* why = finish_reason();
    if (why == nullptr) return job_->outbox->post(piece, usage_, nullptr);
    if (can_be_extended()) held_ = job_->request.transcript.held_with(text_);
    // The place is free before the client hears of it, and can ask again.
    vacate()->post(piece, usage_, why);
  });
}

// Only "length" tells a client that JSON is incomplete.
const char* Seat::finish_reason() const {
  const char* why = reply_->reason();
  if (why == nullptr) return nullptr;
  const bool is_whole =
      why == reason::kEos || (why == reason::kStop && job_->request.automaton.empty());
  return is_whole ? "stop" : "length";
}

// The client lacks a stop string, and anyone could guess an empty reply.
bool Seat::can_be_extended() const {
  return job_->request.transcript.is_chat() && reply_->reason() != reason::kStop && !text_.empty();
}

void Seat::drop_if_abandoned() {
  if (job_ && job_->outbox->is_abandoned()) vacate();
}

void Seat::fail(const HttpError& error) {
  if (job_) vacate()->fail(error);
}

std::shared_ptr<Outbox> Seat::vacate() {
  terms_.metrics.count_job(usage_, at_start_, statistics_of(conversation_));
  --terms_.metrics.busy_seats;
  std::shared_ptr<Outbox> outbox = std::move(job_->outbox);
  to_pin_.reset();
  feed_.reset();
  reply_.reset();
  job_.reset();
  return outbox;
}

}  // namespace shears
