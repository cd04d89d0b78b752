#include "runtime/conversation/runtime.h"

#include <algorithm>
#include <new>

#include "runtime/base/stopwatch.h"

namespace shears {

struct Runtime::Layout {
  Layout(Arena& arena, const Shape& shape, const EngineOptions& options)
      : runtime(arena.charge_to(Category::text).take<std::byte>(sizeof(Runtime)).data()),
        conversations(arena.take_each<Conversation>(
            options.conversations,
            [&](size_t) {
              const History history(
                  arena.charge_to(Category::history),
                  to_size(std::min<uint64_t>(options.history_tokens, shape.max_positions())));
              return Conversation(arena.charge_to(Category::text), options.chunk, history);
            })),
        runs(arena.take<Run>(options.conversations)),
        recall(arena.take<Recall>(options.has_recall() ? 1 : 0)),
        drafter(arena.take<Drafter>(options.draft_tokens(shape) > 0 ? 1 : 0)) {}

  void* runtime;
  std::span<Conversation> conversations;
  std::span<Run> runs;
  std::span<Recall> recall;
  std::span<Drafter> drafter;
};

Runtime::Runtime(const Model& model, const EngineOptions& options, const Layout& layout,
                 std::optional<Block> own_block, GapGuard gaps, PageLock lock,
                 Engine::Handle engine)
    : model_(model),
      kernels_(*options.kernels),
      repacked_(options.repack),
      own_block_(std::move(own_block)),
      gaps_(std::move(gaps)),
      lock_(std::move(lock)),
      engine_(std::move(engine)),
      conversations_(layout.conversations),
      runs_(layout.runs),
      recall_(layout.recall.empty() ? nullptr : new (layout.recall.data()) Recall),
      drafter_(layout.drafter.empty() ? nullptr
                                      : new (layout.drafter.data()) Drafter(engine_->tokenizer())) {
}

Result<Plan> Runtime::plan(const Model& model, const EngineOptions& options) {
  SHEARS_LET(plan, Engine::plan(model, options));
  Arena arena;
  const Layout measured(arena, model.shape(), options);
  for (size_t i = 0; i < kCategories; ++i) {
    plan.categories[i] += arena.used(static_cast<Category>(i)).value();
  }
  plan.block_bytes += arena.used().value();
  SHEARS_TRY(plan.check_addressable());
  return plan;
}

Result<Runtime*> Runtime::create(const Model& model, const EngineOptions& options,
                                 std::optional<std::span<std::byte>> block) {
  SHEARS_LET(needs, plan(model, options));
  std::optional<Block> own_block;
  if (!block) {
    SHEARS_LET(taken, Block::take(needs.block_bytes));
    block = own_block.emplace(std::move(taken)).bytes();
  }
  SHEARS_TRY(needs.check_block(*block));

  Arena arena(*block);
  const Layout layout(arena, model.shape(), options);
  const std::span<std::byte> taken = arena.since(0);
  GapGuard gaps(taken);
  SHEARS_LET(engine, Engine::create(model, options, block->subspan(taken.size())));
  touch_for_writing(taken);
  PageLock lock;
  if (options.lock) SHEARS_TRY(lock.hold(taken));

  auto* runtime = new (layout.runtime) Runtime(model, options, layout, std::move(own_block),
                                               std::move(gaps), std::move(lock), std::move(engine));
  for (size_t i = 0; i < options.conversations; ++i) {
    layout.conversations[i].build(*runtime, i, options);
  }
  return runtime;
}

void Runtime::destroy(Runtime* runtime) {
  if (runtime == nullptr) return;
  const std::optional<Block> block = std::move(runtime->own_block_);  // The runtime lies in it.
  runtime->~Runtime();
}

void Runtime::drop_draft() {
  engine_->drop_draft();
  if (drafter_ != nullptr) drafter_->forget_draft();
}

// Several replies already share the cost of the weights, so only one that is alone gets drafts.
Status Runtime::read_together(std::span<Conversation* const> batch) {
  for (size_t i = 0; i < batch.size(); ++i) {
    if (batch[i] == nullptr) return fail(Code::bad_argument, "a conversation is NULL");
    if (&batch[i]->runtime() != this) {
      return fail(Code::bad_argument, "conversation %zu of the list belongs to another engine", i);
    }
    if (std::ranges::count(batch.first(i), batch[i]) > 0) {
      return fail(Code::bad_argument, "conversation %zu appears twice in the list", i);
    }
  }
  if (batch.size() == 1) SHEARS_TRY(batch[0]->read_with_draft());
  if (batch.size() > 1) drop_draft();
  while (!batch.empty()) SHEARS_TRY(read_one_pass(batch));
  return {};
}

// Reads for as many of the first of `batch` as fit in a chunk, and takes those off it.
Status Runtime::read_one_pass(std::span<Conversation* const>& batch) {
  size_t count = 0;
  size_t tokens = 0;
  for (; !batch.empty(); batch = batch.subspan(1)) {
    const std::optional<Run> run = batch.front()->prefill().last_run();
    if (!run) continue;
    if (tokens + run->tokens.size() > engine_->chunk()) break;
    tokens += run->tokens.size();
    runs_[count++] = *run;
  }
  if (count == 0) return {};
  // Several replies share one reading of the output matrix, and its time.
  for (size_t i = 0; count > 1 && i < count; ++i) runs_[i].logits = Logits::last;

  const Stopwatch watch;
  const Status status = engine_->forward(runs_.first(count));
  const double seconds = watch.seconds();
  for (const Run& run : runs_.first(count)) {
    const auto index = static_cast<size_t>(run.sequence - engine_->sequences().data());
    conversations_[index].prefill().have_read(run.tokens.size(), seconds);
  }
  return status;
}

}  // namespace shears
