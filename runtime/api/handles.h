// What the C API's opaque pointers point to. An engine's handles lie at the start of its block.
#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "runtime/api/boundary.h"
#include "runtime/api/reader.h"
#include "runtime/base/pages.h"
#include "runtime/decode/engine.h"
#include "runtime/text/automaton.h"

// NOLINTBEGIN(readability-identifier-naming): the names are those of shears.h

struct shears_model {
  shears::Model core;
  shears_model_info info;
};

struct shears_conversation {
  shears_conversation(shears::Arena& arena, size_t chunk) : reader(arena, chunk) {}

  enum class Pin : uint8_t { no, if_it_fits, yes };
  struct State {
    shears::TurnState turns{};
    shears::TurnState turns_after_pins{};  // Where a reset returns to.
    Pin pin_turn = Pin::no;  // What is yet to be done for a system turn that came first.
    bool replying = false;
    shears::Automaton::State spelled{};  // Where the reply stands in the automaton.
  };

  shears::Turns turns();
  shears::Status reset_to_pinned();
  shears::Status clear();

  shears_engine* engine = nullptr;
  shears::Sequence* core = nullptr;
  shears::Reader reader;
  State state;
  std::optional<shears::Automaton> automaton;
};

struct shears_engine {
  std::optional<shears::Block> own_block;
  shears::GapGuard gaps;  // Both are for the handles.
  shears::PageLock lock;
  shears::Engine::Handle core;
  const shears::Model* model = nullptr;
  const shears::Kernels* kernels = nullptr;
  bool repacked = false;
  std::span<shears_conversation> conversations;
  std::span<shears::Run> runs;  // Room for one of each.
  std::atomic<bool> busy = false;
};

// NOLINTEND(readability-identifier-naming)

inline shears::Turns shears_conversation::turns() {
  return {engine->core->chat(), state.turns, reader};
}

namespace shears {

// Engine::plan and Engine::create, with the handles. Given no block, it takes one from the system.
Result<Plan> plan_with_handles(const Model& model, const EngineOptions& options);
Result<shears_engine*> create_with_handles(const Model& model, const EngineOptions& options,
                                           std::optional<std::span<std::byte>> block);

// Runs `work`, which returns a Status, as the engine's one call.
template <class Work>
shears_code as_only_call(shears_engine* engine, shears_error* error, Work work) {
  return reporting(error, [&] {
    SHEARS_TRY(require(engine, "engine"));
    if (engine->busy.exchange(true, std::memory_order_acquire)) {
      return fail(Code::busy, "the engine is in another call, and takes one at a time");
    }
    const Status status = work();
    engine->busy.store(false, std::memory_order_release);
    return status;
  });
}

template <class Work>
shears_code as_only_call(shears_conversation* conversation, shears_error* error, Work work) {
  if (conversation == nullptr) return report(require(conversation, "conversation"), error);
  return as_only_call(conversation->engine, error, work);
}

}  // namespace shears
