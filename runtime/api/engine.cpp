// The C API: models, the options of engines, engines and their tokens.
#include <cstdlib>
#include <new>

#include "runtime/api/boundary.h"
#include "runtime/base/host.h"
#include "runtime/conversation/resolve.h"

using namespace shears;

namespace {

template <class Open>
shears_code open_model(shears_model** model, shears_error* error, Open open) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(model, "model"));
    *model = nullptr;
    SHEARS_LET(opened, open());
    SHEARS_TRY(Vocabulary::read(opened.gguf()).status());
    void* place = std::malloc(sizeof(Model));
    if (place == nullptr) {
      return fail(Code::out_of_memory, "a model needs %zu bytes of heap", sizeof(Model));
    }
    *model = reinterpret_cast<shears_model*>(new (place) Model(std::move(opened)));
    return {};
  });
}

// `known` gets the fields of `given`, which may be null.
Result<EngineOptions> read_options(const shears_model* model, const shears_engine_options* given,
                                   shears_engine_options& known) {
  SHEARS_TRY(require(model, "model"));
  if (given != nullptr) SHEARS_TRY(read_struct(given, known, "options"));
  SHEARS_TRY(check_flags(known.flags, SHEARS_NO_REPACK | SHEARS_LOCK_MEMORY | SHEARS_NO_REASONING |
                                          SHEARS_ONEDNN | SHEARS_NO_MEMORY_CHECK));
  SHEARS_LET(options, parse_options(*from_handle(model), known));
  if (const Runtime* lender = from_handle(known.weights_from)) {
    if (&lender->model() != from_handle(model)) {
      return fail(Code::bad_argument, "weights_from is an engine of another model");
    }
    options.repack = lender->repacked();
    options.weights = &lender->engine().weights();
  }
  return options;
}

Result<EngineOptions> complete_options(const shears_model* model,
                                       const shears_engine_options* given) {
  shears_engine_options known{};
  SHEARS_LET(options, read_options(model, given, known));
  SHEARS_TRY(apply_defaults(*from_handle(model), options));
  return options;
}

Result<shears_wishes> read_wishes(const shears_wishes* given) {
  shears_wishes wishes{};
  if (given != nullptr) SHEARS_TRY(read_struct(given, wishes, "wishes"));
  SHEARS_TRY(check_flags(wishes.flags, SHEARS_SPECIAL | SHEARS_ASK_AFTER));
  if (wishes.question_count > limits::kQuestions) {
    return fail(Code::bad_argument, "there are %zu questions; the limit is %zu",
                wishes.question_count, limits::kQuestions);
  }
  if (wishes.state_size > 0) SHEARS_TRY(require(wishes.state, "state"));
  if (wishes.question_count > 0) SHEARS_TRY(require(wishes.questions, "questions"));
  for (size_t i = 0; i < wishes.question_count; ++i) {
    SHEARS_TRY(require(wishes.questions[i], "a question"));
  }
  return wishes;
}

// Writes all that the resolver may have changed.
void write_resolved(const EngineOptions& resolved, shears_engine_options& options) {
  const auto name_of = [](std::optional<SlotType> type) {
    return type ? format_of(*type).name : nullptr;
  };
  const CacheOptions& cache = resolved.cache;
  options.threads = resolved.threads;
  options.chunk = resolved.chunk;
  options.budget = cache.budget.value_or(0);
  options.kv_bytes = to_size(std::min<uint64_t>(cache.kv_bytes.value_or(0), SIZE_MAX));
  options.key_type = name_of(cache.key_type);
  options.value_type = name_of(cache.value_type);
  // Zero would ask for the default, and the smallest head has room for one.
  options.pinned_tokens = std::max<size_t>(cache.max_pinned, 1);
  options.question_tokens = resolved.question_tokens;
  options.horizon = cache.horizon.value_or(0);
  options.chat_template = resolved.chat.name.data();
}

}  // namespace

// ---- Models

shears_code shears_model_open(const char* path, shears_model** model, shears_error* error) {
  return open_model(model, error, [&]() -> Result<Model> {
    SHEARS_TRY(require(path, "path"));
    return Model::open(path);
  });
}

shears_code shears_model_open_descriptor(int descriptor, uint64_t offset, uint64_t size,
                                         shears_model** model, shears_error* error) {
  return open_model(model, error, [&]() -> Result<Model> {
    SHEARS_LET(file, MappedFile::map(descriptor, offset, size));
    return Model::open(std::move(file));
  });
}

shears_code shears_model_open_memory(const void* bytes, size_t size, shears_model** model,
                                     shears_error* error) {
  return open_model(model, error, [&]() -> Result<Model> {
    SHEARS_TRY(require(bytes, "bytes"));
    return Model::view({static_cast<const std::byte*>(bytes), size});
  });
}

void shears_model_close(shears_model* model) {
  if (model == nullptr) return;
  from_handle(model)->~Model();
  std::free(model);
}

shears_code shears_model_get_info(const shears_model* model, shears_model_info* info,
                                  shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(model, "model"));
    const Shape& shape = from_handle(model)->shape();
    SHEARS_LET(vocabulary, Vocabulary::read(from_handle(model)->gguf()));
    SHEARS_LET(format, choose_chat_format(vocabulary.chat_template(), {}));
    const shears_model_info ours{.size = sizeof(ours),
                                 .architecture = from_handle(model)->architecture().gguf_name,
                                 .layers = shape.layers,
                                 .vocabulary = shape.vocabulary,
                                 .trained_context = shape.trained_context,
                                 .bos = vocabulary.adds_bos() ? vocabulary.bos() : kNoToken,
                                 .chats = format != nullptr};
    return write_struct(ours, info, "info");
  });
}

uint64_t shears_model_fingerprint(const shears_model* model) {
  return model == nullptr ? 0 : fingerprint_of(*from_handle(model));
}

// ---- Options

const char* shears_option_name(const char* option, size_t index) {
  const std::string_view field = option == nullptr ? "" : option;
  if (field == "policy" && index < policies().size()) return policies()[index].name.data();
  if (field == "chat_template" && index < chat_formats().size()) return chat_formats()[index]->name;
  if ((field == "key_type" || field == "value_type") && index < std::size(kSlotFormats)) {
    return kSlotFormats[index].name;
  }
  for (const KernelChoice& choice : built_kernels()) {
    if (field == "isa" && choice.runs_here() && index-- == 0) return choice.kernels->name;
  }
  return nullptr;
}

size_t shears_default_threads() { return default_threads(); }

shears_code shears_engine_resolve(const shears_model* model, const shears_wishes* wishes,
                                  shears_engine_options* options, shears_resolution* resolution,
                                  shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_LET(size, size_of(options, "options"));
    if (size < offsetof(shears_engine_options, state_size) + sizeof(size_t)) {
      return fail(Code::bad_argument, "options->size is %zu; set it to the struct's sizeof", size);
    }
    if (resolution != nullptr) SHEARS_TRY(size_of(resolution, "resolution").status());
    SHEARS_LET(wished, read_wishes(wishes));
    shears_engine_options known{};
    SHEARS_LET(chosen, read_options(model, options, known));

    shears_resolution ours{};
    Status status = resolve(*from_handle(model), wished, chosen, ours);
    if (status.ok()) status = check_machine(*from_handle(model), chosen, wished.buffer_bytes, ours);
    if (resolution != nullptr) SHEARS_TRY(write_struct(ours, resolution, "resolution"));
    SHEARS_TRY(status);
    write_resolved(chosen, known);
    if (wished.state != nullptr) {
      known.state = chosen.cache.saved ? wished.state : nullptr;
      known.state_size = chosen.cache.saved ? wished.state_size : 0;
    }
    return write_struct(known, options, "options");
  });
}

shears_code shears_engine_plan(const shears_model* model, const shears_engine_options* options,
                               shears_plan* plan, shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_LET(chosen, complete_options(model, options));
    SHEARS_LET(needs, Runtime::plan(*from_handle(model), chosen));
    SHEARS_LET(budget, Budget::split(from_handle(model)->shape(), chosen.cache));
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

// ---- Engines

shears_code shears_engine_create(const shears_model* model, const shears_engine_options* options,
                                 void* block, size_t block_size, shears_engine** engine,
                                 shears_error* error) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(engine, "engine"));
    *engine = nullptr;
    SHEARS_LET(chosen, complete_options(model, options));
    std::optional<std::span<std::byte>> bytes;
    if (block != nullptr || block_size > 0) {
      SHEARS_TRY(require(block, "block"));
      bytes.emplace(static_cast<std::byte*>(block), block_size);
    }
    SHEARS_LET(runtime, Runtime::create(*from_handle(model), chosen, bytes));
    *engine = to_handle(*runtime);
    return {};
  });
}

void shears_engine_destroy(shears_engine* engine) { Runtime::destroy(from_handle(engine)); }

const char* shears_engine_kernels(const shears_engine* engine) {
  return engine == nullptr ? "" : from_handle(engine)->kernels().name;
}

const char* shears_engine_isa(const shears_engine* engine) {
  return engine == nullptr ? "" : from_handle(engine)->kernels().isa;
}

shears_conversation* shears_engine_conversation(shears_engine* engine, size_t index) {
  if (engine == nullptr || index >= from_handle(engine)->conversations().size()) return nullptr;
  return reinterpret_cast<shears_conversation*>(&from_handle(engine)->conversations()[index]);
}

shears_code shears_read_together(shears_engine* engine, shears_conversation* const* conversations,
                                 size_t count, shears_error* error) {
  return as_only_call(engine, error, [&](Runtime& runtime) {
    if (count > 0) SHEARS_TRY(require(conversations, "conversations"));
    std::array<Conversation*, limits::kConversations + 1> batch{};
    count = std::min(count, batch.size());  // That many already hold a mistake, which is named.
    for (size_t i = 0; i < count; ++i) batch[i] = from_handle(conversations[i]);
    return runtime.read_together(std::span(batch).first(count));
  });
}

// ---- Tokens

shears_code shears_tokenize(shears_engine* engine, const char* text, size_t length, unsigned flags,
                            shears_token* tokens, size_t capacity, size_t* count,
                            shears_error* error) {
  return as_only_call(engine, error, [&](Runtime& runtime) -> Status {
    SHEARS_LET(given, given_text(text, length, flags));
    if (capacity > 0) SHEARS_TRY(require(tokens, "tokens"));
    SHEARS_TRY(require(count, "count"));
    *count = 0;
    runtime.engine().encoder().encode({{given.text, given.controls}}, [&](Token token) {
      if (*count < capacity) tokens[*count] = token;
      ++*count;
    });
    return {};
  });
}

const char* shears_token_bytes(const shears_engine* engine, shears_token token, size_t* length) {
  const std::string_view bytes =
      engine == nullptr ? "" : from_handle(engine)->engine().tokenizer().piece(token);
  if (length != nullptr) *length = bytes.size();
  return bytes.empty() ? "" : bytes.data();
}

int shears_token_ends(const shears_engine* engine, shears_token token) {
  if (engine == nullptr) return 0;
  return from_handle(engine)->engine().tokenizer().ends_generation(token) ? 1 : 0;
}
