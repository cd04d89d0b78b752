// The C API: models.
#include <cstdlib>
#include <new>

#include "runtime/api/handles.h"

using namespace shears;

namespace {

Result<shears_model_info> describe(const Model& model) {
  SHEARS_LET(vocabulary, Vocabulary::read(model.gguf()));
  SHEARS_LET(format, choose_chat_format(vocabulary.chat_template(), {}));
  return shears_model_info{.size = sizeof(shears_model_info),
                           .architecture = model.architecture().gguf_name,
                           .layers = model.shape().layers,
                           .vocabulary = model.shape().vocabulary,
                           .trained_context = model.shape().trained_context,
                           .bos = vocabulary.adds_bos() ? vocabulary.bos() : kNoToken,
                           .chats = format != nullptr};
}

template <class Open>
shears_code open_model(shears_model** model, shears_error* error, Open open) {
  return reporting(error, [&]() -> Status {
    SHEARS_TRY(require(model, "model"));
    *model = nullptr;
    SHEARS_LET(core, open());
    SHEARS_LET(info, describe(core));
    void* place = std::malloc(sizeof(shears_model));
    if (place == nullptr) {
      return fail(Code::out_of_memory, "a model needs %zu bytes of heap", sizeof(shears_model));
    }
    *model = new (place) shears_model{std::move(core), info};
    return {};
  });
}

}  // namespace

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
  model->~shears_model();
  std::free(model);
}

shears_code shears_model_get_info(const shears_model* model, shears_model_info* info,
                                  shears_error* error) {
  return reporting(error, [&] {
    SHEARS_TRY(require(model, "model"));
    return write_struct(model->info, info, "info");
  });
}
