// The C API: models, engines and their tokens.
#include <cstdlib>
#include <new>

#include "runtime/api/boundary.h"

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
      return fail(Code::out_of_memory, "cannot allocate %zu bytes of heap for the model",
                  sizeof(Model));
    }
    *model = reinterpret_cast<shears_model*>(new (place) Model(std::move(opened)));
    return {};
  });
}

const char* give_text(std::string_view (Tokenizer::*text_of)(Token) const,
                      const shears_engine* engine, Token token, size_t* length) {
  const std::string_view bytes =
      engine == nullptr ? "" : (from_handle(engine)->engine().tokenizer().*text_of)(token);
  if (length != nullptr) *length = bytes.size();
  return bytes.empty() ? "" : bytes.data();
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
    const std::string_view jinja = vocabulary.chat_template();
    const char* const none = "";  // A caller never gets a null pointer.
    std::string_view bos = none;
    std::string_view eos = none;
    vocabulary.for_each([&](const Vocabulary::Entry& entry) {
      if (entry.token == vocabulary.bos()) bos = entry.text;
      if (entry.token == vocabulary.eos()) eos = entry.text;
    });
    const shears_model_info ours{.size = sizeof(ours),
                                 .architecture = from_handle(model)->architecture().gguf_name,
                                 .layers = shape.layers,
                                 .vocabulary = shape.vocabulary,
                                 .trained_context = shape.trained_context,
                                 .bos = vocabulary.adds_bos() ? vocabulary.bos() : kNoToken,
                                 .chats = format != nullptr,
                                 .chat_template = jinja.empty() ? "" : jinja.data(),
                                 .chat_template_length = jinja.size(),
                                 .bos_text = bos.data(),
                                 .bos_length = bos.size(),
                                 .eos_text = eos.data(),
                                 .eos_length = eos.size()};
    return write_struct(ours, info, "info");
  });
}

uint64_t shears_model_fingerprint(const shears_model* model) {
  return model == nullptr ? 0 : fingerprint_of(*from_handle(model));
}

// ---- Engines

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
  return give_text(&Tokenizer::piece, engine, token, length);
}

const char* shears_token_spelling(const shears_engine* engine, shears_token token, size_t* length) {
  return give_text(&Tokenizer::spelled, engine, token, length);
}

int shears_token_ends(const shears_engine* engine, shears_token token) {
  if (engine == nullptr) return 0;
  return from_handle(engine)->engine().tokenizer().ends_generation(token) ? 1 : 0;
}
