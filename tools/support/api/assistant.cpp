#include "tools/support/api/assistant.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <random>

#include "tools/support/program/limits.h"

namespace shears {
namespace {

// For a tool's or a schema's compiler, a reply and its logprobs.
constexpr uint64_t kChatBufferBytes = limits::kSchemaEffort + 4 * limits::kLineBytes;

bool opens_thought(const ChatWriter& writer, const ReplyMarkers& markers, bool reasoning) {
  return markers.is_thought_open(
      writer.write({.messages = {{ChatRole::user, "?"}}, .thinks = reasoning}));
}

// Only its owner can read the file, whose name is gone again on return.
void save_to_temporary_file(shears_conversation* conversation, InputDescriptor& file) {
  std::string path = std::filesystem::temp_directory_path() / "shears-chat-XXXXXX";
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) throw Failure(path + ": " + std::strerror(errno));
  close(descriptor);
  const shears_error saved =
      attempt(shears_save_state, conversation, path.c_str(), nullptr, size_t{0});
  const Status opened = file.open(path.c_str());
  unlink(path.c_str());
  check(saved);
  check(opened);
}

}  // namespace

Assistant::Given::Given(std::span<const char* const> arguments) {
  Flags flags;
  flags.count("-np,--parallel", parallel, 1, SHEARS_MAX_CONVERSATIONS,
              "The number of chats that are in memory at once");
  request.declare_turns(flags);
  request.declare_sampling(flags);
  engine.declare(flags);
  if (!flags.parse("assistant", "", arguments)) throw UsageError("--help opens no model");
  request.settle();
  engine.choose_kernels();
  // The engine is made before any chat's system prompt is known.
  engine.options.flags |= SHEARS_PIN_WHAT_FITS;
}

Assistant::Assistant(std::span<const char* const> arguments)
    : given_(arguments),
      model_(given_.engine.open_model()),
      engine_(given_.engine.create_engine(
          model_.get(), {SHEARS_FOR_CHAT, given_.parallel, kChatBufferBytes, turns()})),
      writer_(turns().make_writer(model_.get())),
      markers_(*writer_, engine_.get()),
      starts_in_thought_(opens_thought(*writer_, markers_, turns().reasoning)),
      scheduler_(engine_.get()) {
  given_.request.adopt_sampling_of(model_.get());
  for (const std::string& stop : given_.request.defaults().sampling.stops) {
    stops_.push_back(stop.c_str());
  }
  for (Slot& slot : scheduler_.slots()) free_slots_.push_back(&slot);
}

Sampling Assistant::sampling() const {
  Sampling sampling = given_.request.defaults().sampling;
  if (!given_.request.has_seed()) sampling.options.seed = std::random_device()();
  if (sampling.max_tokens == UINT64_MAX) sampling.max_tokens = limits::kDefaultReplyTokens;
  return sampling;
}

shears_sampler_options Assistant::sampler() const {
  shears_sampler_options options = sampling().options;
  options.stops = stops_.data();
  options.stop_count = stops_.size();
  return options;
}

// The slot that was freed last is the likeliest to hold the same system prompt.
Slot& Assistant::Place::enter() {
  std::list<Place*>& in_slots = assistant_.in_slots_;
  std::vector<Slot*>& free_slots = assistant_.free_slots_;
  if (slot_ == nullptr) {
    if (free_slots.empty()) in_slots.front()->move_to_file();
    if (file_) {
      const std::string path = "/proc/self/fd/" + std::to_string(file_->get());
      check(attempt(shears_load_state, free_slots.back()->conversation(), path.c_str()),
            "this chat cannot be brought back from its temporary file");
      file_.reset();
    }
    slot_ = free_slots.back();
    free_slots.pop_back();
  }
  in_slots.remove(this);
  in_slots.push_back(this);
  return *slot_;
}

void Assistant::Place::leave_slot() {
  if (slot_ != nullptr) assistant_.free_slots_.push_back(std::exchange(slot_, nullptr));
  assistant_.in_slots_.remove(this);
}

void Assistant::Place::move_to_file() try {
  if (!is_empty) save_to_temporary_file(slot_->conversation(), file_.emplace());
  leave_slot();
} catch (const std::runtime_error& failure) {
  file_.reset();
  throw ApiError(SHEARS_IO, "an idle chat cannot be moved to a temporary file: " +
                                std::string(failure.what()) +
                                "; set TMPDIR, close that chat, or keep more chats in memory");
}

}  // namespace shears
