#include "runtime/api/handles.h"

#include <new>

namespace shears {
namespace {

struct Handles {
  Handles(Arena& arena, const EngineOptions& options)
      : engine(arena.take<std::byte>(sizeof(shears_engine)).data()),
        conversations(arena.take_each<shears_conversation>(
            options.conversations,
            [&](size_t) { return shears_conversation(arena, options.chunk); })),
        runs(arena.take<Run>(options.conversations)) {}

  void* engine;
  std::span<shears_conversation> conversations;
  std::span<Run> runs;
};

}  // namespace

Result<Plan> plan_with_handles(const Model& model, const EngineOptions& options) {
  SHEARS_LET(plan, Engine::plan(model, options));
  Arena arena;
  const Handles measured(arena, options);
  plan.categories[static_cast<size_t>(Category::text)] += arena.used().value();
  plan.block_bytes += arena.used().value();
  SHEARS_TRY(plan.check_addressable());
  return plan;
}

Result<shears_engine*> create_with_handles(const Model& model, const EngineOptions& options,
                                           std::optional<std::span<std::byte>> block) {
  SHEARS_LET(plan, plan_with_handles(model, options));
  std::optional<Block> own_block;
  if (!block) {
    SHEARS_LET(taken, Block::take(plan.block_bytes));
    block = own_block.emplace(std::move(taken)).bytes();
  }
  SHEARS_TRY(plan.check_block(*block));

  Arena arena(*block);
  const Handles handles(arena, options);
  const std::span<std::byte> taken = arena.since(0);
  GapGuard gaps(taken);
  SHEARS_LET(core, Engine::create(model, options, block->subspan(taken.size())));
  touch_for_writing(taken);
  PageLock lock;
  if (options.lock) SHEARS_TRY(lock.hold(taken));

  auto* engine = new (handles.engine) shears_engine{.own_block = std::move(own_block),
                                                    .gaps = std::move(gaps),
                                                    .lock = std::move(lock),
                                                    .core = std::move(core),
                                                    .model = &model,
                                                    .kernels = options.kernels,
                                                    .repacked = options.repack,
                                                    .conversations = handles.conversations,
                                                    .runs = handles.runs};
  for (size_t i = 0; i < options.conversations; ++i) {
    shears_conversation& conversation = engine->conversations[i];
    conversation.engine = engine;
    conversation.core = &engine->core->sequences()[i];
    conversation.reader.build(*engine->core, *conversation.core);
  }
  return engine;
}

}  // namespace shears
