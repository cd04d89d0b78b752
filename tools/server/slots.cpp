#include "tools/server/slots.h"

#include <algorithm>

#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

Digester digester_after(std::span<const Message> messages) {
  Digester digester;
  for (const Message& message : messages) {
    digester.add(std::to_string(message.role)).add(message.text);
  }
  return digester;
}

size_t system_messages(const Request& request) {
  return request.messages[0].role == SHEARS_SYSTEM ? 1 : 0;
}

// Chats with the same digest may start from the same pins. Raw text has none.
std::optional<Digest> pins_of(const Request& request) {
  if (!request.is_chat) return std::nullopt;
  return digester_after(std::span(request.messages).first(system_messages(request))).finish();
}

HttpError as_http_error(const ApiError& error, const Request& request) {
  const char* field = request.is_chat ? "messages" : "prompt";
  if (error.is_too_long()) return {400, "context_length_exceeded", error.what(), field};
  if (error.code == SHEARS_BAD_ARGUMENT) return {400, "invalid_value", error.what(), field};
  return {500, "internal_error", error.what()};
}

}  // namespace

Outline::Outline(const Request& request) {
  constexpr size_t kMessages = 1024;
  constexpr size_t kStartBytes = 4096;
  for (const Message& message : request.messages) {
    if (messages_.size() == kMessages) break;
    messages_.push_back(std::hash<std::string>()(message.text) + static_cast<size_t>(message.role));
    if (start_.size() >= kStartBytes) continue;
    start_ += static_cast<char>(message.role);
    start_.append(message.text, 0, kStartBytes - start_.size());
  }
}

Outline::Shared Outline::shared_with(const Outline& other) const {
  const auto shared = [](const auto& ours, const auto& theirs) {
    return static_cast<size_t>(std::ranges::mismatch(ours, theirs).in1 - ours.begin());
  };
  return {shared(messages_, other.messages_), shared(start_, other.start_)};
}

std::optional<Outline::Shared> ServerSlot::shared_with(const Outline& outline) const {
  if (!outline_ || statistics_of(slot_.conversation()).history_start > 0) return std::nullopt;
  return outline_->shared_with(outline);
}

// A first message that differs is more likely that of another chat.
bool ServerSlot::is_revised_by(const Request& request, const Outline& outline) const {
  const size_t shared = shared_with(outline).value_or(Outline::Shared{}).messages;
  return request.steering.empty() && shared > system_messages(request) &&
         shared + 1 >= outline_->messages();
}

// A question must steer the whole chat, so with one that is read again.
bool ServerSlot::is_extended_by(const Request& request) const {
  if (!held_ || held_->messages >= request.messages.size() || !request.steering.empty()) {
    return false;
  }
  return digester_after(std::span(request.messages).first(held_->messages)).finish() ==
         held_->digest;
}

void ServerSlot::start(Job job, uint64_t turn, const ServerSlot* donor) {
  job_ = std::move(job);
  turn_ = turn;
  text_.clear();
  usage_ = {};
  at_start_ = statistics_of(slot_.conversation());
  ++metrics_.busy_slots;
  try {
    const Request& request = job_->request;
    reuses_ = false;
    const size_t held = is_extended_by(request) ? held_->messages : start_anew(donor);
    held_.reset();
    // What --keep pins may be a user's text, and a question has chosen what is left of the rest.
    outline_.reset();
    if (keep_ == 0 && request.steering.empty()) outline_.emplace(request);
    const shears_statistics now = statistics_of(slot_.conversation());
    usage_.cached_tokens = now.position + now.waiting_tokens - now.recalled_tokens;
    at_start_.evicted = now.evicted;
    slot_.start(job_->request, *this, held);
  } catch (const std::exception&) {
    on_failure();
  }
}

// Returns how many of the request's messages the conversation then holds.
size_t ServerSlot::start_anew(const ServerSlot* donor) {
  const Request& request = job_->request;
  shears_conversation* conversation = slot_.conversation();
  held_.reset();
  pinned_.reset();
  reuses_ = donor != nullptr && donor->shared_with(Outline(request));
  outline_.reset();
  if (donor != nullptr) call(shears_copy, conversation, donor->slot_.conversation());
  if (donor != nullptr && !reuses_) {
    call(shears_reset, conversation);
    pinned_ = pins_of(request);
    return system_messages(request);
  }
  call(reuses_ ? shears_clear_for_reuse : shears_clear, conversation);
  call(shears_pin, conversation, keep_);
  // What --keep pins may be a user's text, which no other may start from.
  if (keep_ == 0) to_pin_ = pins_of(request);
  return 0;
}

// A blank system prompt leaves at most a BOS, and a chat that starts so gets the model's own. One
// that is pinned in part is no start for another chat either.
void ServerSlot::on_chunk_read() {
  const shears_statistics now = statistics_of(slot_.conversation());
  if (to_pin_ && now.pinned > 1 && now.unpinned_tokens == 0 && now.position >= now.pinned) {
    pinned_ = std::exchange(to_pin_, std::nullopt);
  }
}

void ServerSlot::on_prompt_read() {
  on_chunk_read();
  const shears_statistics now = statistics_of(slot_.conversation());
  usage_.prompt_tokens = now.position - now.recalled_tokens;
  usage_.recalled_tokens = slot_.recalled_tokens();
  if (reuses_) {
    const uint64_t read = now.prompt_tokens - at_start_.prompt_tokens;
    usage_.cached_tokens = usage_.prompt_tokens - std::min(usage_.prompt_tokens, read);
  }
  usage_.pinned = now.pinned;
  usage_.unpinned = now.unpinned_tokens;
}

bool ServerSlot::on_text(std::string_view text) {
  text_ += text;
  usage_.completion_tokens = slot_.generated_tokens();
  usage_.evicted = statistics_of(slot_.conversation()).evicted;
  job_->outbox->post(text, usage_, nullptr);
  return true;
}

void ServerSlot::on_end() {
  const Request& request = job_->request;
  // Only "length" tells a client that JSON is incomplete.
  const char* why = slot_.stop_reason();
  const bool is_whole = why == reason::kEos || (why == reason::kStop && !request.schema);
  if (can_be_extended()) {
    Digester digester = digester_after(request.messages);
    digester.add(std::to_string(SHEARS_ASSISTANT)).add(text_);
    held_ = {request.messages.size() + 1, digester.finish()};
  }
  // The place is free before the client hears of it, and can ask again.
  vacate()->post({}, usage_, is_whole ? "stop" : "length");
}

// A later request has neither the text that was added to this one nor a stop string, and its reply
// must not depend on them. Anyone could guess an empty reply.
bool ServerSlot::can_be_extended() const {
  const Request& request = job_->request;
  const bool added_text = !request.instruction.empty() || !request.steering.empty();
  return request.is_chat && !added_text && slot_.stop_reason() != reason::kStop && !text_.empty();
}

void ServerSlot::on_failure() {
  try {
    throw;
  } catch (const HttpError& error) {
    fail(error);
  } catch (const ApiError& error) {
    if (job_) fail(as_http_error(error, job_->request));
  } catch (const std::exception& error) {
    fail({500, "internal_error", error.what()});
  }
}

void ServerSlot::drop_if_abandoned() {
  if (job_ && job_->outbox->is_abandoned()) vacate();
}

void ServerSlot::fail(const HttpError& error) {
  if (job_) vacate()->fail(error);
}

std::shared_ptr<Outbox> ServerSlot::vacate() {
  slot_.abandon();
  metrics_.count_job(usage_, at_start_, statistics_of(slot_.conversation()));
  --metrics_.busy_slots;
  std::shared_ptr<Outbox> outbox = std::move(job_->outbox);
  to_pin_.reset();
  job_.reset();
  return outbox;
}

ServerSlots::ServerSlots(const EngineHandle& engine, size_t keep, Metrics& metrics, JobQueue& queue)
    : scheduler_(engine.get()), queue_(queue) {
  for (Slot& slot : scheduler_.slots())
    slots_.emplace_back(slot, keep, engine.plan.history_bytes > 0, metrics);
}

ServerSlots::~ServerSlots() {
  queue_.close();
  for (ServerSlot& slot : slots_) slot.fail(shutting_down());
}

void ServerSlots::run_until_interrupted() {
  while (!interrupted()) {
    queue_.drop_abandoned();
    for (ServerSlot& slot : slots_) slot.drop_if_abandoned();
    start_waiting_jobs();
    scheduler_.step();
  }
}

void ServerSlots::start_waiting_jobs() {
  while (std::ranges::any_of(slots_, &ServerSlot::is_free)) {
    const bool is_idle = std::ranges::all_of(slots_, &ServerSlot::is_free);
    std::optional<Job> job = queue_.pop(std::chrono::milliseconds(is_idle ? 100 : 0));
    if (!job) return;
    start(std::move(*job));
  }
}

void ServerSlots::start(Job job) {
  ServerSlot* chosen = &*std::ranges::find_if(slots_, &ServerSlot::is_free);
  for (ServerSlot& slot : slots_) {
    if (!slot.is_free()) continue;
    if (slot.is_extended_by(job.request)) return slot.start(std::move(job), ++turn_, nullptr);
    if (slot.worth() < chosen->worth()) chosen = &slot;
  }
  const Outline outline(job.request);
  const std::optional<Digest> pins = pins_of(job.request);
  const auto worth_as_donor = [&](const ServerSlot& slot) {
    const std::optional<Outline::Shared> shared = slot.shared_with(outline);
    const bool has_pins = pins && slot.has_pinned(*pins);
    const size_t messages = shared ? shared->messages : 0;
    return std::tuple(messages > system_messages(job.request) ? messages : 0, has_pins, shared,
                      &slot == chosen);
  };
  ServerSlot* donor = &*std::ranges::max_element(slots_, {}, worth_as_donor);
  if (donor->is_free() && donor->is_revised_by(job.request, outline)) chosen = donor;
  if (!donor->shared_with(outline) && !(pins && donor->has_pinned(*pins))) donor = nullptr;
  chosen->start(std::move(job), ++turn_, donor);
}

}  // namespace shears
