// A runtime: an engine and its conversations, which lie at the start of its block. The C API's
// shears_engine is one.
#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "runtime/base/system/pages.h"
#include "runtime/conversation/conversation.h"
#include "runtime/conversation/drafter.h"
#include "runtime/conversation/recall.h"

namespace shears {

class Runtime {
 public:
  // Engine::plan and Engine::create, with the conversations. Given no block, it takes one from the
  // system.
  static Result<Plan> plan(const Model& model, const EngineOptions& options);
  static Result<Runtime*> create(const Model& model, const EngineOptions& options,
                                 std::optional<std::span<std::byte>> block = std::nullopt);
  static void destroy(Runtime* runtime);

  const Model& model() const { return model_; }
  const Kernels& kernels() const { return kernels_; }
  bool repacked() const { return repacked_; }
  Engine& engine() const { return *engine_; }
  std::span<Conversation> conversations() const { return conversations_; }
  // Null unless its conversations recall.
  Recall* recall() const { return recall_; }
  // Null unless its engine drafts.
  Drafter* drafter() const { return drafter_; }
  // For a call that may change a conversation otherwise than its reply does.
  void drop_draft();
  // The block that it took from the system.
  std::span<const std::byte> own_block() const { return own_block_->bytes(); }

  // Reads the waiting tokens of several of its conversations in as few passes as it can.
  Status read_together(std::span<Conversation* const> batch);

  // Runs `work`, which returns a Status, unless another call is under way.
  template <class Work>
  Status exclusively(Work work) {
    if (busy_.exchange(true, std::memory_order_acquire)) {
      return fail(Code::busy, "the engine is in another call, and takes one at a time");
    }
    const Status status = work();
    busy_.store(false, std::memory_order_release);
    return status;
  }

 private:
  struct Layout;

  Runtime(const Model& model, const EngineOptions& options, const Layout& layout,
          std::optional<Block> own_block, GapGuard gaps, PageLock lock, Engine::Handle engine);
  Status read_one_pass(std::span<Conversation* const>& batch);

  const Model& model_;
  const Kernels& kernels_;
  bool repacked_;
  std::optional<Block> own_block_;
  GapGuard gaps_;  // These two are for the part of the block before the engine.
  PageLock lock_;
  Engine::Handle engine_;
  std::span<Conversation> conversations_;
  std::span<Run> runs_;  // Room for one of each conversation.
  Recall* recall_;
  Drafter* drafter_;
  std::atomic<bool> busy_ = false;
};

}  // namespace shears
