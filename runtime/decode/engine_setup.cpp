// How an engine is planned and made. One constructor lays it out for both, so they cannot differ.
#include <new>

#include "runtime/base/limits.h"
#include "runtime/decode/engine.h"
#include "runtime/decode/onednn.h"

namespace shears {
namespace {

Status check_count(const char* name, size_t value, size_t max) {
  if (value >= 1 && value <= max) return {};
  return fail(Code::bad_argument, "%s is %zu; it must be from 1 to %zu", name, value, max);
}

// The engine's own object comes first in its block.
void* take_engine(Arena& arena) {
  return arena.charge_to(Category::scratch).take<std::byte>(sizeof(Engine)).data();
}

}  // namespace

struct Engine::Inputs {
  const Model& model;
  const EngineOptions& options;
  Budget budget;
  Vocabulary vocabulary;
  const ChatFormat* chat_format;

  // What must stay resident beside the block.
  std::span<const std::byte> mapped() const {
    return options.repack ? std::span<const std::byte>() : model.file().bytes();
  }
};

Result<Engine::Inputs> Engine::check(const Model& model, const EngineOptions& options) {
  SHEARS_TRY(check_count("the number of threads", options.threads, limits::kThreads));
  if (options.threads > max_threads()) {
    return fail(Code::unsupported, "this build leaves out OpenMP, so it runs one thread, not %zu",
                options.threads);
  }
  SHEARS_TRY(check_count("the chunk size", options.chunk, limits::kChunk));
  SHEARS_TRY(
      check_count("the number of conversations", options.conversations, limits::kConversations));
  SHEARS_TRY(check_count("the room for questions", std::max<size_t>(options.question_tokens, 1),
                         limits::kQuestions * limits::kQuestionTokens));
  if (options.kernels == nullptr) return fail(Code::bad_argument, "the engine has no kernels");
  if (options.onednn) SHEARS_TRY(check_built_with_onednn());
  SHEARS_LET(budget, Budget::split(model.shape(), options.cache));
  SHEARS_LET(vocabulary, Vocabulary::read(model.gguf()));
  SHEARS_LET(chat_format, choose_chat_format(vocabulary.chat_template(), options.chat));
  return Inputs{model, options, budget, vocabulary, chat_format};
}

Engine::Engine(Arena& arena, const Inputs& inputs)
    : chunk_(inputs.options.chunk),
      logit_rows_(inputs.options.logit_rows()),
      decoder_(arena, inputs.model, inputs.budget, inputs.options),
      runs_(arena.take<Decoder::Run>(inputs.options.conversations)),
      tokenizer_(arena.charge_to(Category::tokenizer), inputs.vocabulary),
      chat_(arena, inputs.vocabulary, inputs.chat_format),
      encoder_(arena.charge_to(Category::text)),
      sampler_scratch_(arena.charge_to(Category::sampling), inputs.vocabulary.size()) {
  sequences_ = arena.take_each<Sequence>(inputs.options.conversations, [&](size_t) {
    return Sequence(arena, inputs.model.shape(), inputs.budget, inputs.options.question_tokens);
  });
}

Status Engine::build(const Inputs& inputs) {
  if (inputs.options.onednn) SHEARS_TRY(load_onednn());
  SHEARS_TRY(tokenizer_.build(inputs.vocabulary));
  chat_.build(inputs.vocabulary, tokenizer_);
  SHEARS_TRY(encoder_.build(tokenizer_));
  SHEARS_TRY(decoder_.build(inputs.model));
  inputs.model.file().release(inputs.model.file().bytes());
  for (Sequence& sequence : sequences_) {
    sequence.cache().clear();
    SHEARS_TRY(sequence.sampler().reset({}));
    SHEARS_TRY(sequence.reply().reset());
  }
  return {};
}

Result<Plan> Engine::plan(const Model& model, const EngineOptions& options) {
  SHEARS_LET(inputs, check(model, options));
  Arena arena;
  take_engine(arena);
  const Engine measured(arena, inputs);
  Plan plan{.block_bytes = arena.used().value(), .mapped_bytes = inputs.mapped().size()};
  for (size_t i = 0; i < kCategories; ++i) {
    plan.categories[i] = arena.used(static_cast<Category>(i)).value();
  }
  SHEARS_TRY(plan.check_addressable());
  return plan;
}

Result<Engine::Handle> Engine::create(const Model& model, const EngineOptions& options,
                                      std::span<std::byte> block) {
  SHEARS_LET(needs, plan(model, options));
  SHEARS_TRY(needs.check_block(block));
  block = block.first(static_cast<size_t>(needs.block_bytes));

  SHEARS_LET(inputs, check(model, options));
  Arena arena(block);
  void* place = take_engine(arena);
  const uint64_t weights_end = arena.used().value() + needs.bytes(Category::weights);
  Handle engine(new (place) Engine(arena, inputs), Destroy{GapGuard(block)});
  SHEARS_TRY(engine->build(inputs));

  // From here on, resident memory does not change. Loading has touched the weights.
  touch_for_writing(block.subspan(static_cast<size_t>(weights_end)));
  touch_for_reading(inputs.mapped());
  if (options.lock) {
    SHEARS_TRY(engine->lock_.hold(block));
    SHEARS_TRY(lock_pages(inputs.mapped()));  // Other engines may share them, so they stay locked.
  }
  return engine;
}

}  // namespace shears
