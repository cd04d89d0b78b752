#include "tools/serve/seat.h"

#include "runtime/base/limits.h"

namespace shears {
namespace {

const char* finish_reason_of(const Reply& reply) {
  if (reply.reason() == nullptr) return nullptr;
  return reply.reason() == reason::kEos || reply.reason() == reason::kStop ? "stop" : "length";
}

}  // namespace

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
  const Digest held = *held_;
  take(std::move(job), turn);
  or_fail([&] { prepare(job_->request.transcript.text_after(held)); });
}

void Seat::start(Job job, uint64_t turn, const Seat* donor) {
  take(std::move(job), turn);
  or_fail([&] {
    const Transcript& transcript = job_->request.transcript;
    pinned_ = donor == nullptr ? std::nullopt : donor->pinned_;
    if (donor != nullptr) {
      call(shears_copy, conversation_, donor->conversation_);
      call(shears_reset, conversation_);
      return prepare(transcript.text().substr(transcript.system_turn().size()));
    }
    call(shears_clear, conversation_);
    call(shears_pin, conversation_, terms_.keep);
    // What --keep pins may be a user's text, which no other may start from.
    if (transcript.is_chat() && terms_.keep == 0) to_pin_ = Digest::of(transcript.system_turn());
    prepare(transcript.text());
  });
}

void Seat::prepare(std::string_view rest) {
  const Request& request = job_->request;
  request.sampling.apply_to(conversation_);
  const std::vector<std::byte>& automaton = request.automaton;
  call(shears_set_automaton, conversation_, automaton.empty() ? nullptr : automaton.data(),
       automaton.size());
  const shears_statistics now = statistics_of(conversation_);
  usage_.cached_tokens = now.position + now.waiting_tokens;
  at_start_.evicted = now.evicted;
  feed_.emplace(conversation_, request.transcript, rest, terms_.text_flags, terms_.has_raw_turns);
}

void Seat::read_a_chunk() {
  or_fail([&] {
    const bool is_read = feed_->read_a_chunk();
    const shears_statistics now = statistics_of(conversation_);
    if (feed_->is_past_system()) {
      if (to_pin_) pinned_ = std::exchange(to_pin_, std::nullopt);
    } else if (usage_.cached_tokens == 0 && !job_->request.transcript.system_turn().empty() &&
               now.position > terms_.pinnable) {
      throw system_prompt_too_long();
    }
    if (!is_read) return;
    feed_.reset();
    usage_.prompt_tokens = now.position;
    reply_.emplace(conversation_, job_->request.sampling.most_tokens);
  });
}

void Seat::generate_a_token() {
  or_fail([&] {
    const bool has_room = text_.size() < limits::kServedReplyBytes;
    const std::string_view piece = has_room ? reply_->step() : reply_->end(reason::kLength);
    text_ += piece;
    usage_.completion_tokens = reply_->tokens();
    usage_.evicted = statistics_of(conversation_).evicted;
    const char* finish_reason = finish_reason_of(*reply_);
    if (finish_reason == nullptr) return job_->outbox->post(piece, usage_, nullptr);
    if (can_be_extended()) held_ = job_->request.transcript.digest_with(text_);
    // The place is free before the client hears of it, and can ask again.
    vacate()->post(piece, usage_, finish_reason);
  });
}

// The client lacks a stop string, and what we put between a raw text and its reply.
bool Seat::can_be_extended() const {
  const Transcript& transcript = job_->request.transcript;
  const bool is_plain = transcript.instruction().empty() && transcript.question().empty();
  return reply_->reason() != reason::kStop && (transcript.is_chat() || is_plain);
}

void Seat::drop_if_abandoned() {
  if (job_ && job_->outbox->is_abandoned()) vacate();
}

void Seat::fail(const HttpError& error) {
  if (!job_) return;
  pinned_.reset();
  vacate()->fail(error);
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
