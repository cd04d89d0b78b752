#include "tools/server/slots.h"

#include <algorithm>
#include <cmath>

#include "tools/support/program/interrupt.h"

namespace shears {
namespace {

const Script& script_of(const Job& job) { return job.task->prompt_of(job.choice); }

// A question must steer the whole text, and scoring must predict all of it.
bool must_read_all(const Job& job) {
  return !job.task->request.steering.empty() || job.task->scores_prompt;
}

bool is_chat(const Script& script) {
  return !script.steps.empty() && script.steps[0].op == Script::Op::turn;
}

// The steps of a system turn that comes first.
size_t system_steps(const Script& script) {
  return is_chat(script) && script.steps[0].argument == SHEARS_SYSTEM ? script.end_of_turn(0) : 0;
}

Digest digest_of_first(const Script& script, size_t steps) {
  Digester digester;
  for (size_t i = 0; i < steps; ++i) {
    const Script::Step step = script.steps[i];
    digester.add(std::string{static_cast<char>(step.op), static_cast<char>(step.argument)});
    digester.add(script.text_of(i, i + 1));
  }
  return digester.finish();
}

// Chats with the same digest may start from the same pins.
std::optional<Digest> pins_of(const Script& script) {
  if (system_steps(script) == 0) return std::nullopt;
  return digest_of_first(script, system_steps(script));
}

HttpError as_http_error(const ApiError& error, const Script& script) {
  const char* field = is_chat(script) ? "messages" : "prompt";
  if (error.is_too_long()) return {400, "context_length_exceeded", error.what(), field};
  if (error.code == SHEARS_BAD_ARGUMENT) return {400, "invalid_value", error.what(), field};
  if (error.code == SHEARS_UNSUPPORTED) return {400, "invalid_value", error.what()};
  return {500, "internal_error", error.what()};
}

}  // namespace

Outline::Outline(const Script& script) {
  constexpr size_t kTurns = 1024;
  constexpr size_t kStartBytes = 16384;
  const std::span tokens = std::as_bytes(std::span(script.tokens));
  start_ = script.text.substr(0, kStartBytes);
  start_.append(reinterpret_cast<const char*>(tokens.data()), std::min(tokens.size(), kStartBytes));
  // The first is always the system's, so that a chat without one counts its turns alike.
  if (system_steps(script) == 0) turns_.push_back(0);
  const size_t end = script.last_turn();
  for (size_t step = 0; step < end && turns_.size() < kTurns; step = script.end_of_turn(step)) {
    turns_.push_back(std::hash<std::string_view>()(script.text_of(step, script.end_of_turn(step))));
  }
}

Outline::Shared Outline::shared_with(const Outline& other) const {
  const auto shared = [](const auto& ours, const auto& theirs) {
    return static_cast<size_t>(std::ranges::mismatch(ours, theirs).in1 - ours.begin());
  };
  // An equal system turn alone counts by its bytes.
  const size_t turns = shared(turns_, other.turns_);
  return {turns > 1 ? turns : 0, shared(start_, other.start_)};
}

// ---- A slot: what it holds

std::optional<Outline::Shared> ServerSlot::shared_with(const Outline& outline) const {
  if (!outline_ || statistics_of(slot_.conversation()).history_start > 0) return std::nullopt;
  return outline_->shared_with(outline);
}

// A first message that differs is more likely that of another chat.
bool ServerSlot::is_retried_by(const Job& job, const Outline& outline) const {
  const size_t shared = shared_with(outline).value_or(Outline::Shared{}).turns;
  return !must_read_all(job) && shared > 0 && shared + 1 >= outline_->turns();
}

bool ServerSlot::is_extended_by(const Job& job) const {
  const Script& script = script_of(job);
  return held_ && held_->steps < script.steps.size() && !must_read_all(job) &&
         script.steps[held_->steps].op == Script::Op::turn &&
         digest_of_first(script, held_->steps) == held_->digest;
}

// With the whole history, the library compares the tokens, and reads again from the first that
// differs. Without it, the reply stays as the model wrote it, and gets only its closing markup.
void ServerSlot::revise(std::shared_ptr<ServerTask> task) try {
  const Script turn = context_.writer.write_reply(reply_, task->thinks);
  const bool goes_back = has_whole_history() && context_.keep == 0;
  if (!goes_back && (slot_.stop_reason() == reason::kStop || !turn.ends_with_text(SHEARS_MARKUP)))
    return;
  Script& script = task->prompts[0];
  script.keep_first(script.last_turn());
  script.add_steps(turn, 0, turn.steps.size());
  script.text.shrink_to_fit();
  script.steps.shrink_to_fit();
  const size_t steps = script.steps.size();
  if (has_history()) script.add(Script::Op::tokens);
  task->request.schema.reset();
  if (!task->memory.resize(task->bytes())) return;

  if (goes_back) call(shears_clear_for_reuse, slot_.conversation());
  held_ = {steps, digest_of_first(script, steps)};
  revised_ = std::move(task);
  request_ = {.goal = Request::Goal::read_ahead, .script = &script};
  at_start_ = statistics_of(slot_.conversation());
  slot_.start(request_, *this, goes_back ? 0 : steps - 1);
  slot_.set_background(true);
} catch (const Failure&) {
  held_.reset();  // The next request reads the reply instead.
}

void ServerSlot::end_revision() {
  if (!revised_) return;
  slot_.abandon();
  context_.metrics.count_job({}, at_start_, statistics_of(slot_.conversation()));
  revised_.reset();
}

// ---- A slot: its job

void ServerSlot::start(Job job, uint64_t turn, const ServerSlot* donor) {
  job_ = std::move(job);
  turn_ = turn;
  usage_ = {};
  watch_ = {};
  ++context_.metrics.busy_slots;
  if (revised_ && is_extended_by(*job_)) return slot_.set_background(false);
  if (revised_) held_.reset();
  end_revision();
  start_job(donor);
}

void ServerSlot::start_job(const ServerSlot* donor) try {
  at_start_ = statistics_of(slot_.conversation());
  const ServerTask& task = *job_->task;
  request_ = task.request;
  request_.script = &script_of(*job_);
  request_.sampling.options.seed += job_->choice % task.replies_each;
  parser_.emplace(task.form);
  reuses_ = false;
  const size_t held = is_extended_by(*job_) ? held_->steps : start_anew(donor);
  held_.reset();
  // What --keep pins may be a user's text, and a question has chosen what is left of the rest.
  outline_.reset();
  if (context_.keep == 0 && request_.steering.empty()) outline_.emplace(*request_.script);
  const shears_statistics now = statistics_of(slot_.conversation());
  usage_.cached_tokens = now.position + now.waiting_tokens - now.recalled_tokens;
  at_start_.evicted = now.evicted;
  if (task.scores_prompt) score_prompt();
  slot_.start(request_, *this, held);
} catch (const std::exception&) {
  on_failure();
}

// Returns how many of the script's steps the conversation then holds.
size_t ServerSlot::start_anew(const ServerSlot* donor) {
  const Script& script = script_of(*job_);
  shears_conversation* conversation = slot_.conversation();
  held_.reset();
  pinned_.reset();
  reuses_ = donor != nullptr && donor->shared_with(Outline(script));
  outline_.reset();
  if (donor != nullptr) call(shears_copy, conversation, donor->slot_.conversation());
  if (donor != nullptr && !reuses_) {
    call(shears_reset, conversation);
    pinned_ = pins_of(script);
    return system_steps(script);
  }
  call(reuses_ ? shears_clear_for_reuse : shears_clear, conversation);
  call(shears_pin, conversation, context_.keep);
  // What --keep pins may be a user's text, which no other may start from.
  if (context_.keep == 0) to_pin_ = pins_of(script);
  return 0;
}

// Nothing predicts the first token, unless that is a BOS that the prompt does not show.
void ServerSlot::score_prompt() {
  const Script& script = script_of(*job_);
  const bool has_bos = script.tokens.empty() && context_.bos != SHEARS_NO_TOKEN;
  tokens_ = script.tokens.empty() ? tokens_of(context_.engine.get(), script.text, SHEARS_SPECIAL)
                                  : script.tokens;
  if (has_bos) tokens_.insert(tokens_.begin(), context_.bos);
  if (tokens_.empty()) return;
  if (!has_bos) logprobs_.assign(1 + *request_.sampling.top_logprobs, {tokens_[0], NAN});
  first_token_ = {.text = "", .steps = {{Script::Op::tokens, 0, 0}}, .tokens = {tokens_[0]}};
  request_.script = &first_token_;
  request_.scored_tokens = std::span(tokens_).subspan(1);
}

// A system prompt that is pinned in part is no start for another chat.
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
  usage_.prompt_seconds = watch_.seconds();
}

void ServerSlot::on_logprobs(std::span<const Logprob> logprobs) {
  logprobs_.insert(logprobs_.end(), logprobs.begin(), logprobs.end());
}

bool ServerSlot::on_text(std::string_view text) {
  const shears_statistics now = statistics_of(slot_.conversation());
  usage_.completion_tokens = slot_.generated_tokens();
  usage_.reply_seconds = watch_.seconds() - usage_.prompt_seconds;
  usage_.evicted = now.evicted;
  usage_.coarse = now.coarse;
  usage_.precise = now.position - std::min(now.position, now.evicted + now.coarse);
  const Reply piece = parser_->push(text, /*last=*/slot_.stop_reason() != nullptr);
  reply_.append(piece);
  job_->outbox->post(piece, std::exchange(logprobs_, {}), usage_, Finish::not_yet);
  return true;
}

// Only "length" tells a client that JSON or a call is incomplete.
Finish ServerSlot::finish_of_reply() const {
  const char* why = slot_.stop_reason();
  if (why != reason::kEos && why != reason::kStop) return Finish::length;
  if (parser_->is_within_call()) return Finish::length;
  if (!reply_.calls.empty()) return Finish::tool_calls;
  return why == reason::kStop && job_->task->must_end_itself ? Finish::length : Finish::stop;
}

void ServerSlot::on_end() {
  if (revised_) {
    end_revision();
    if (job_) start_job(nullptr);
    return;
  }
  const Finish finish = finish_of_reply();
  std::shared_ptr<ServerTask> task = job_->task;
  // The place is free before the client hears of it, and can ask again.
  const std::shared_ptr<Outbox> outbox = vacate();
  // Anyone could guess an empty reply.
  if (task->holds_reply && task->choices() == 1 && !reply_.empty()) revise(std::move(task));
  reply_ = {};
  outbox->post({}, {}, usage_, finish);
}

void ServerSlot::on_failure() {
  if (revised_) {
    held_.reset();
    return on_end();
  }
  try {
    throw;
  } catch (const HttpError& error) {
    fail(error);
  } catch (const ApiError& error) {
    if (job_) fail(as_http_error(error, script_of(*job_)));
  } catch (const std::exception& error) {
    fail({500, "internal_error", error.what()});
  }
}

void ServerSlot::drop_if_abandoned() {
  if (job_ && job_->outbox->is_abandoned()) fail(client_left());
}

void ServerSlot::fail(const HttpError& error) {
  if (job_) vacate()->fail(error);
  reply_ = {};
}

std::shared_ptr<Outbox> ServerSlot::vacate() {
  if (revised_) {
    slot_.set_background(true);
  } else {
    slot_.abandon();
    context_.metrics.count_job(usage_, at_start_, statistics_of(slot_.conversation()));
    request_ = {};
  }
  --context_.metrics.busy_slots;
  std::shared_ptr<Outbox> outbox = std::move(job_->outbox);
  to_pin_.reset();
  parser_.reset();
  tokens_ = std::vector<shears_token>();
  logprobs_ = std::vector<Logprob>();
  job_.reset();
  return outbox;
}

// ---- All slots

ServerSlots::ServerSlots(const SlotContext& context, JobQueue& queue)
    : context_(context), scheduler_(context.engine.get()), queue_(queue) {
  for (Slot& slot : scheduler_.slots()) slots_.emplace_back(slot, context_);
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
    const bool is_idle = std::ranges::all_of(slots_, &ServerSlot::is_idle);
    std::optional<Job> job = queue_.pop(std::chrono::milliseconds(is_idle ? 100 : 0));
    if (!job) return;
    start(std::move(*job));
  }
}

void ServerSlots::start(Job job) {
  ServerSlot* chosen = &*std::ranges::find_if(slots_, &ServerSlot::is_free);
  for (ServerSlot& slot : slots_) {
    if (!slot.is_free()) continue;
    if (slot.is_extended_by(job)) return slot.start(std::move(job), ++turn_, nullptr);
    if (slot.worth() < chosen->worth()) chosen = &slot;
  }
  if (job.task->scores_prompt) return chosen->start(std::move(job), ++turn_, nullptr);
  const Outline outline(script_of(job));
  const std::optional<Digest> pins = pins_of(script_of(job));
  const auto worth_as_donor = [&](const ServerSlot& slot) {
    const std::optional<Outline::Shared> shared = slot.shared_with(outline);
    const bool has_pins = pins && slot.has_pinned(*pins);
    return std::tuple(shared ? shared->turns : 0, has_pins, shared, &slot == chosen);
  };
  ServerSlot* donor = &*std::ranges::max_element(slots_, {}, worth_as_donor);
  if (donor->is_free() && donor->is_retried_by(job, outline)) chosen = donor;
  if (!donor->shared_with(outline) && !(pins && donor->has_pinned(*pins))) donor = nullptr;
  chosen->start(std::move(job), ++turn_, donor);
}

}  // namespace shears
