#include "runtime/model/model.h"

#include <bitset>
#include <utility>

#include "runtime/model/metadata.h"

namespace shears {
namespace {

Status check_dimensions(const GgufTensor& found, const TensorSpec& spec, const Shape& shape) {
  GgufTensor expected;
  expected.rank = spec.is_vector() ? 1 : 2;
  expected.dimensions = {shape.size_of(spec.columns), shape.size_of(spec.rows), 1, 1};
  if (found.dimensions == expected.dimensions) return {};
  return fail(Code::bad_file, "%s has shape %s; this model needs %s", Printable(found.name).c_str(),
              DimensionsText(found).c_str(), DimensionsText(expected).c_str());
}

// Returns the tensor's index in the file.
Result<size_t> check_tensor(const Model& model, const TensorSpec& spec, size_t layer) {
  const GgufName name(spec, layer);
  SHEARS_LET(tensor, model.gguf().tensor(name));
  if (spec.is_vector() && tensor.type != WeightType::f32) {
    return fail(Code::unsupported, "%s has the type %s; a norm must be f32", name.c_str(),
                format_of(tensor.type).name);
  }
  const size_t index = *model.gguf().find_tensor(name);
  SHEARS_TRY(check_dimensions(model.gguf().tensor_record(index), spec, model.shape()));
  return index;
}

Status unused_tensor(std::string_view name) {
  const char* feature = name.starts_with("rope_") ? "RoPE frequency scaling"
                        : name.ends_with(".bias") ? "biases"
                                                  : "a use for it";
  return fail(Code::unsupported, "the model has the tensor %s, and Shears lacks %s",
              Printable(name).c_str(), feature);
}

// The file must hold every tensor of the architecture, and no other.
Status check_tensors(const Model& model) {
  std::bitset<limits::kTensors> used;
  for (const TensorSpec& spec : model.architecture().tensors) {
    if (spec.role == Role::output && model.tied()) continue;
    for (size_t layer = 0; layer < instances_of(spec.role, model.shape()); ++layer) {
      SHEARS_LET(index, check_tensor(model, spec, layer));
      used[index] = true;
    }
  }
  for (size_t i = 0; i < model.gguf().tensor_count(); ++i) {
    if (!used[i]) return unused_tensor(model.gguf().tensor_record(i).name);
  }
  return {};
}

}  // namespace

Result<Model> Model::open(const char* path) {
  SHEARS_LET(file, MappedFile::open(path));
  return open(std::move(file));
}

Result<Model> Model::open(MappedFile file) {
  Model model;
  model.file_ = std::move(file);
  SHEARS_TRY(model.load(model.file_.bytes()));
  return model;
}

Result<Model> Model::view(std::span<const std::byte> file) {
  Model model;
  SHEARS_TRY(model.load(file));
  return model;
}

Status Model::load(std::span<const std::byte> file) {
  SHEARS_TRY(gguf_.load(file));
  SHEARS_LET(architecture, read_architecture(gguf_));
  SHEARS_LET(shape, read_shape(gguf_, *architecture));
  architecture_ = architecture;
  shape_ = shape;
  return check_tensors(*this);
}

bool Model::tied() const {
  return !gguf_.find_tensor(GgufName(*architecture_->find(Role::output), 0));
}

Tensor Model::tensor(Role role, size_t layer) const {
  if (role == Role::output && tied()) role = Role::embedding;
  const Result<Tensor> found = gguf_.tensor(GgufName(*architecture_->find(role), layer));
  return found.ok() ? *found : Tensor();
}

}  // namespace shears
