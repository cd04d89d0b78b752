// A model: a GGUF file whose tensors were checked against its architecture. It is immutable.
#pragma once

#include <cstddef>
#include <span>

#include "models/architecture.h"
#include "runtime/base/status.h"
#include "runtime/base/system/mapped_file.h"
#include "runtime/model/gguf.h"
#include "runtime/model/shape.h"

namespace shears {

class Model {
 public:
  // The error does not repeat `path`. Of a split model, any part leads to the others.
  static Result<Model> open(const char* path);
  static Result<Model> open(MappedFile file);
  // `file` must outlive the model.
  static Result<Model> view(std::span<const std::byte> file);

  const Architecture& architecture() const { return *architecture_; }
  const Shape& shape() const { return shape_; }
  const Gguf& gguf() const { return gguf_; }
  // It has no bytes if the model is a view of the caller's memory.
  const MappedFile& file() const { return file_; }

  // Whether the embedding also serves as the output matrix.
  bool tied() const;
  // It has the shape that the sizes imply, or no bytes if the model has none. Vectors are f32. Its
  // data may lie at any address. The output of a tied model is the embedding, and matrices that the
  // file fuses come apart. This searches by name, so keep the result.
  Tensor tensor(Role role, size_t layer = 0) const { return find({role, layer}); }
  GgufFloats vector(Role role, size_t layer = 0) const {
    return GgufFloats(tensor(role, layer).bytes);
  }
  GgufFloats bias(Role role, size_t layer = 0) const {
    return GgufFloats(find({role, layer, true}).bytes);
  }

 private:
  Status load(const char* path);
  Status load_parts(const PartName& name);
  Status check();
  Tensor find(TensorPlace place) const;

  MappedFile file_;
  Gguf gguf_;
  const Architecture* architecture_ = nullptr;
  Shape shape_;
};

}  // namespace shears
