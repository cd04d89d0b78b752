#include "runtime/model/model.h"

#include <bitset>
#include <charconv>
#include <cinttypes>
#include <cmath>
#include <utility>

#include "runtime/model/metadata.h"

namespace shears {
namespace {

Status check_dimensions(const GgufTensor& found, const TensorPlace& place, const Shape& shape) {
  const TensorSpec spec = place.spec();
  GgufTensor expected;
  expected.rank = spec.is_vector() ? 1 : 2;
  expected.dimensions = {shape.size_of(spec.columns, place.layer),
                         shape.size_of(spec.rows, place.layer), 1, 1};
  if (found.dimensions == expected.dimensions) return {};
  return fail(Code::bad_file, "%s has shape %s; this model needs %s", Printable(found.name).c_str(),
              DimensionsText(found).c_str(), DimensionsText(expected).c_str());
}

// Earlier versions ended before GGUF began, so a file that states one has only mislabelled itself.
Status check_blocks_version(const Gguf& gguf) {
  SHEARS_LET(version, gguf.integer("general.quantization_version", kGgufBlocksVersion));
  if (version <= kGgufBlocksVersion) return {};
  return fail(Code::unsupported,
              "the weights are quantized in version %" PRIu64 "; Shears reads version %" PRIu32,
              version, kGgufBlocksVersion);
}

// The files of ollama give LFM2's output norm the usual name, and DeltaNet's biases no ending.
Result<Tensor> find_in_file(const Gguf& gguf, const Architecture& family,
                            const TensorPlace& place) {
  const GgufName own(place, &family);
  const GgufName usual(place);
  std::string_view other = usual;
  if (place.role == Role::delta_decay_biases) other = other.substr(0, other.rfind('.'));
  return gguf.tensor(gguf.find_tensor(own) || !gguf.find_tensor(other) ? own : other);
}

// Returns the tensor's index in the file.
Result<size_t> check_tensor(const Model& model, const TensorPlace& place) {
  SHEARS_LET(tensor, find_in_file(model.gguf(), model.architecture(), place));
  if (!place.spec().is_matrix() && tensor.type != WeightType::f32) {
    return fail(Code::unsupported, "%s has the type %s; %s must be f32",
                Printable(tensor.name).c_str(), format_of(tensor.type).name,
                place.spec().is_vector() ? "a norm or a bias" : "a convolution");
  }
  if (is_quantized(tensor.type)) SHEARS_TRY(check_blocks_version(model.gguf()));
  const size_t index = *model.gguf().find_tensor(tensor.name);
  SHEARS_TRY(check_dimensions(model.gguf().tensor_record(index), place, model.shape()));
  return index;
}

// The parts that see images or hear, the layers that are passed over, and what a layer that shares
// keys and values once had to compute its own.
bool is_idle(std::string_view name, const Shape& shape) {
  for (const char* part : {"v.", "a.", "mm.", "model.vision_tower.", "mtp."}) {
    if (name.starts_with(part)) return true;
  }
  size_t layer = 0;
  if (!name.starts_with("blk.")) return false;
  std::from_chars(name.data() + 4, name.data() + name.size(), layer);
  if (layer >= shape.layers) return layer < shape.layers + shape.passed_layers;
  return layer >= shape.unshared_layers() &&
         std::ranges::any_of(std::array{Role::key, Role::value, Role::key_norm}, [&](Role role) {
           return name == std::string_view(GgufName({role, layer}));
         });
}

// The file must hold every tensor of the architecture, and no other that is not idle.
Status check_tensors(const Model& model) {
  std::bitset<limits::kTensors> used;
  Status status;
  for_each_tensor(model.architecture(), model.shape(), model.tied(), [&](const TensorPlace& place) {
    if (!status.ok()) return;
    const Result<size_t> index = check_tensor(model, place);
    status = index.status();
    if (index.ok()) used[*index] = true;
  });
  SHEARS_TRY(status);
  for (size_t i = 0; i < model.gguf().tensor_count(); ++i) {
    const std::string_view name = model.gguf().tensor_record(i).name;
    if (used[i] || is_idle(name, model.shape())) continue;
    return fail(Code::unsupported, "the model has the tensor %s, and Shears lacks %s in %s models",
                Printable(name).c_str(), name.ends_with(".bias") ? "such biases" : "a use for it",
                model.architecture().gguf_name);
  }
  return {};
}

Status in_part(const Status& status, const PartName& name, size_t index) {
  if (status.ok()) return status;
  return fail(status.code(), "part %zu of %zu of the model: %s", index + 1, name.parts,
              status.message());
}

// The tensor of a file that holds a role's rows, and where they start in it.
struct Holder {
  Role role;
  size_t first_row;
};

Holder holder_of(const TensorPlace& place, const Architecture& architecture, const Shape& shape) {
  if (has_tensor(architecture, shape, place.role, place.layer)) return {place.role, 0};
  const auto size = [&](Extent extent) { return shape.size_of(extent, place.layer); };
  // clang-format off
  switch (place.role) {
    case Role::query:          return {Role::query_key_value, 0};
    case Role::key:            return {Role::query_key_value, size(Extent::all_heads)};
    case Role::value:          return {Role::query_key_value, size(Extent::all_heads) + size(Extent::all_kv_heads)};
    case Role::gate:           return {Role::gate_up, 0};
    case Role::up:             return {Role::gate_up, size(Extent::feed_forward)};
    case Role::delta_input:    return {Role::delta_input_gate, 0};
    case Role::delta_gate:     return {Role::delta_input_gate, size(Extent::delta_inputs)};
    case Role::delta_strength: return {Role::delta_strength_decay, 0};
    case Role::delta_decay:    return {Role::delta_strength_decay, size(Extent::delta_heads)};
    default:                   return {place.role, 0};
  }
  // clang-format on
}

// One of the matrices, or biases, that `fused` holds.
Tensor slice_of(Tensor fused, size_t first_row, const TensorPlace& place, const Shape& shape) {
  size_t& outputs = place.is_bias ? fused.columns : fused.rows;
  const size_t unit = fused.bytes.size() / outputs;
  outputs = shape.size_of(spec_of(place.role).rows, place.layer);
  fused.bytes = fused.bytes.subspan(first_row * unit, outputs * unit);
  return fused;
}

// Above this product of a query's and a key's root mean squares, 8 bits move a score by over 0.1.
constexpr float kMaxProduct = 16;

// The greatest root mean square of any head's part of `vector`.
float longest_head(GgufFloats vector, size_t head_size) {
  float max = 0;
  for (size_t first = 0; first < vector.size(); first += head_size) {
    float squares = 0;
    for (size_t i = first; i < first + head_size; ++i) squares += vector[i] * vector[i];
    max = std::max(max, squares);
  }
  return std::sqrt(max / static_cast<float>(head_size));
}

// Rounding a key moves a score in proportion to the lengths of both the key and the query. In a few
// layers, such as Qwen's first, biases or gains make both so long that even f16 has too few bits.
bool has_outlier_keys(const Model& model, size_t index) {
  const LayerShape layer = model.shape().layer(index);
  const auto length = [&](Role matrix, Role norm) {
    const GgufFloats gains = model.vector(norm, index);
    return longest_head(gains.size() > 0 ? gains : model.bias(matrix, index), layer.head_size);
  };
  const float query = length(Role::query, Role::query_norm);
  const float key = length(Role::key, Role::key_norm);
  const float beyond_usual = layer.score_scale * std::sqrt(static_cast<float>(layer.head_size));
  return std::max(std::max(1.0F, query) * std::max(1.0F, key), query * key * beyond_usual) >
         kMaxProduct;
}

}  // namespace

Result<Model> Model::open(const char* path) {
  Result<Model> model(std::in_place);
  model.keep_if(model->load(path));
  return model;
}

Result<Model> Model::open(MappedFile file) {
  Result<Model> model = view(file.bytes());
  if (model.ok()) model->file_ = std::move(file);
  return model;
}

Result<Model> Model::view(std::span<const std::byte> file) {
  Result<Model> model(std::in_place);
  model.keep_if(model->gguf_.load(file));
  if (model.ok()) model.keep_if(model->check());
  return model;
}

Status Model::load(const char* path) {
  SHEARS_LET(file, MappedFile::open(path));
  file_ = std::move(file);
  SHEARS_TRY(gguf_.load(file_.bytes()));
  SHEARS_LET(parts, gguf_.integer("split.count", 1));
  const std::optional<PartName> name = PartName::parse(path);
  if (name && name->parts == parts) SHEARS_TRY(load_parts(*name));
  return check();
}

Status Model::load_parts(const PartName& name) {
  SHEARS_TRY(name.check_count());
  std::array<MappedFile, limits::kParts> files;
  for (size_t i = 0; i < name.parts; ++i) {
    Result<MappedFile> file = MappedFile::open(name.path_of(i).data());
    SHEARS_TRY(in_part(file.status(), name, i));
    files[i] = std::move(*file);
  }
  std::array<std::span<const std::byte>, limits::kParts> places;
  SHEARS_LET(joined, MappedFile::join(std::span(files).first(name.parts), places));
  file_ = std::move(joined);
  for (size_t i = 0; i < name.parts; ++i) {
    SHEARS_TRY(in_part(i == 0 ? gguf_.load(places[i]) : gguf_.add_part(places[i]), name, i));
  }
  return {};
}

Status Model::check() {
  SHEARS_LET(parts, gguf_.integer("split.count", 1));
  if (parts > gguf_.parts()) {
    return fail(Code::unsupported,
                "this is one of %" PRIu64
                " parts of a split model; open it by its path, with all parts in one folder and "
                "named NAME-00001-of-%05" PRIu64 ".gguf and so on",
                parts, parts);
  }
  SHEARS_LET(architecture, read_architecture(gguf_));
  SHEARS_LET(shape, read_shape(gguf_, *architecture));
  architecture_ = architecture;
  shape_ = shape;
  SHEARS_TRY(check_tensors(*this));
  for (size_t layer = 0; layer < shape_.layers; ++layer) {
    shape_.traits[layer].outlier_keys = has_outlier_keys(*this, layer);
  }
  return {};
}

bool Model::tied() const { return !gguf_.find_tensor(GgufName({Role::output})); }

Tensor Model::find(TensorPlace place) const {
  if (place.role == Role::output && tied()) place.role = Role::embedding;
  const auto [role, first_row] = holder_of(place, *architecture_, shape_);
  if (!has_tensor(*architecture_, shape_, role, place.layer)) return {};
  if (place.is_bias && !architecture_->find(role)->has_bias) return {};
  const Result<Tensor> found =
      find_in_file(gguf_, *architecture_, {role, place.layer, place.is_bias});
  if (!found.ok()) return {};
  return role == place.role ? *found : slice_of(*found, first_row, place, shape_);
}

}  // namespace shears
