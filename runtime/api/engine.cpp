// The C API: engines, and their tokens.
#include "runtime/api/handles.h"
#include "runtime/api/options.h"

using namespace shears;

static_assert(SHEARS_BLOCK_ALIGNMENT == Arena::kAlignment && SHEARS_NO_TOKEN == kNoToken);

shears_code shears_engine_plan(const shears_model* model, const shears_engine_options* options,
                               shears_plan* plan, shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_LET(chosen, engine_options(model, options));
    SHEARS_LET(needs, plan_with_handles(model->core, chosen));
    SHEARS_LET(budget, Budget::split(model->core.shape(), chosen.cache));
    const shears_plan ours{.size = sizeof(ours),
                           .block_bytes = to_size(needs.block_bytes),
                           .mapped_bytes = to_size(needs.mapped_bytes),
                           .weights_bytes = to_size(needs.bytes(Category::weights)),
                           .kv_bytes = to_size(needs.bytes(Category::kv)),
                           .mean_slots = budget.mean_slots(),
                           .lossless_tokens = budget.lossless_tokens(),
                           .pinnable_tokens = budget.pinnable(),
                           .threads = chosen.threads};
    return write_struct(ours, plan, "plan");
  });
}

shears_code shears_engine_create(const shears_model* model, const shears_engine_options* options,
                                 void* block, size_t block_size, shears_engine** engine,
                                 shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(engine, "engine"));
    *engine = nullptr;
    SHEARS_LET(chosen, engine_options(model, options));
    std::optional<std::span<std::byte>> bytes;
    if (block != nullptr || block_size > 0) {
      SHEARS_TRY(require(block, "block"));
      bytes.emplace(static_cast<std::byte*>(block), block_size);
    }
    SHEARS_LET(created, create_with_handles(model->core, chosen, bytes));
    *engine = created;
    return {};
  });
}

void shears_engine_destroy(shears_engine* engine) {
  if (engine == nullptr) return;
  const std::optional<Block> block = std::move(engine->own_block);  // The engine lies in it.
  engine->~shears_engine();
}

const char* shears_engine_kernels(const shears_engine* engine) {
  return engine == nullptr ? "" : engine->kernels->name;
}

shears_conversation* shears_engine_conversation(shears_engine* engine, size_t index) {
  if (engine == nullptr || index >= engine->conversations.size()) return nullptr;
  return &engine->conversations[index];
}

shears_code shears_tokenize(shears_engine* engine, const char* text, size_t length, unsigned flags,
                            shears_token* tokens, size_t capacity, size_t* count,
                            shears_error* error) {
  return as_only_call(engine, error, [&]() -> Status {
    SHEARS_LET(given, given_text(text, length, flags));
    if (capacity > 0) SHEARS_TRY(require(tokens, "tokens"));
    SHEARS_TRY(require(count, "count"));
    *count = 0;
    engine->core->encoder().encode({{given.text, given.controls}}, [&](Token token) {
      if (*count < capacity) tokens[*count] = token;
      ++*count;
    });
    return {};
  });
}

const char* shears_token_bytes(const shears_engine* engine, shears_token token, size_t* length) {
  const std::string_view bytes = engine == nullptr ? "" : engine->core->tokenizer().piece(token);
  if (length != nullptr) *length = bytes.size();
  return bytes.empty() ? "" : bytes.data();
}

int shears_token_ends(const shears_engine* engine, shears_token token) {
  return engine != nullptr && engine->core->tokenizer().ends_generation(token) ? 1 : 0;
}
