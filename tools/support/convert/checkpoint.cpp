#include "tools/support/convert/checkpoint.h"

#include <algorithm>
#include <set>
#include <utility>

#include "kernels/panels.h"
#include "runtime/base/checked.h"
#include "runtime/base/status.h"
#include "tools/support/files/json.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

using std::to_string;

// The file is a 64-bit length, a JSON header of that length, and then the tensors' data.
constexpr uint64_t kLengthBytes = sizeof(uint64_t);

std::string read_header(const InputFile& file) {
  uint64_t bytes = 0;
  file.read(0, std::as_writable_bytes(std::span(&bytes, 1)));
  if (bytes > limits::kJsonBytes) {
    file.refuse("this is not a safetensors file, or it is damaged: its header would have " +
                to_string(bytes) + " bytes, and the limit is " + to_string(limits::kJsonBytes));
  }
  std::string header(static_cast<size_t>(bytes), '\0');
  file.read(kLengthBytes, std::as_writable_bytes(std::span(header)));
  return header;
}

WeightType read_type(const JsonValue& dtype) {
  if (dtype.string() == "F32") return WeightType::f32;
  if (dtype.string() == "F16") return WeightType::f16;
  if (dtype.string() == "BF16") return WeightType::bf16;
  dtype.refuse("Shears converts F32, F16 and BF16");
}

void read_place(const JsonValue& span, uint64_t data_start, StoredTensor& tensor) {
  const std::vector<JsonValue> offsets = span.elements();
  if (offsets.size() != 2 || offsets[0].integer() > offsets[1].integer()) {
    span.refuse("expected a start and an end");
  }
  const Checked end = Checked(data_start) + offsets[1].integer();
  if (!end.at_most(tensor.file->size())) {
    tensor.refuse("ends at byte " + to_string(end.value()) + " of " +
                  to_string(tensor.file->size()) +
                  ": the file is cut off or damaged; download it again");
  }
  tensor.begin = data_start + offsets[0].integer();
  tensor.end = end.value();
}

void read_type_and_shape(const JsonValue& record, StoredTensor& tensor) {
  tensor.type = read_type(record["dtype"]);
  Checked bytes = format_of(tensor.type).block_bytes;
  for (const JsonValue& dimension : record["shape"].elements()) {
    tensor.shape.push_back(dimension.integer());
    bytes = bytes * tensor.shape.back();
  }
  if (bytes.overflowed()) record["shape"].refuse("its size overflows 64 bits");
  if (bytes.value() == tensor.end - tensor.begin) return;
  record["data_offsets"].refuse("its shape and type need a span of " + to_string(bytes.value()) +
                                " bytes");
}

// Each byte of the data belongs to exactly one tensor.
void check_cover(std::vector<StoredTensor>& tensors, uint64_t data_start, const InputFile& file) {
  std::ranges::sort(tensors, {}, [](const StoredTensor& t) { return std::pair(t.begin, t.end); });
  uint64_t covered = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (i > 0 && tensors[i].begin < tensors[i - 1].end) {
      tensors[i].refuse(std::string("overlaps ") + Printable(tensors[i - 1].name).c_str());
    }
    covered += tensors[i].end - tensors[i].begin;
  }
  if (const uint64_t stray = file.size() - data_start - covered; stray > 0) {
    file.refuse(to_string(stray) +
                " bytes belong to no tensor: the file is damaged; download it again");
  }
}

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.json";

// The name of a file in `folder` with one of the extensions, made printable; empty if there is
// none.
std::string any_file(const fs::path& folder, const std::set<fs::path>& extensions) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path name = entry.path().filename();
    if (extensions.contains(name.extension())) return Printable(name.string()).c_str();
  }
  return "";
}

std::string explain_missing_weights(const fs::path& folder) {
  if (const std::string name = any_file(folder, {".gguf"}); !name.empty()) {
    return "it holds GGUF, which needs no conversion; give the file itself, such as " + name;
  }
  if (const std::string name = any_file(folder, {".safetensors"}); !name.empty()) {
    return "it has " + name + ", but a whole model has " + kWeightsFile + " or " + kShardIndexFile +
           "; download the rest";
  }
  if (const std::string name = any_file(folder, {".bin", ".pt", ".pth"}); !name.empty()) {
    return "its weights are a PyTorch pickle (" + name +
           "), which can run code and so is never opened; download the model's safetensors, or "
           "make them with save_pretrained() in transformers";
  }
  return std::string("there is no model in this folder; expected ") + kConfig +
         ", tokenizer.json and " + kWeightsFile;
}

bool is_plain_name(const std::string& name) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '/' && c != '\\'; };
  return name.ends_with(".safetensors") && std::ranges::all_of(name, is_plain);
}

std::set<std::string> list_shards(const fs::path& folder) {
  if (is_present(folder / kWeightsFile)) return {kWeightsFile};
  const JsonValue places = JsonValue::read(folder / kShardIndexFile)["weight_map"];
  std::set<std::string> shards;
  for (const std::string& tensor : places.keys()) {
    const JsonValue shard = places[tensor];
    if (!is_plain_name(shard.string())) {
      shard.refuse("expected the plain name of a .safetensors file in the same folder");
    }
    shards.insert(shard.string());
  }
  return shards;
}

std::string shape_text(const std::vector<uint64_t>& shape) {
  std::string text;
  for (const uint64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return std::string("[") + Printable(text).c_str() + "]";
}

std::string bare_name(std::string_view name) {
  for (const std::string_view prefix : {"model.", "language_model.", "model.", "transformer."}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::string(name);
}

// Tables that follow from the config, which older checkpoints saved; the parts that see images or
// hear; and those that predict tokens after the next.
bool is_needless(std::string_view name) {
  constexpr std::string_view kParts[] = {"vision_tower.", "multi_modal_projector.", "visual.",
                                         "embed_vision.", "audio_tower.",           "embed_audio.",
                                         "mtp."};
  return name.ends_with(".rotary_emb.inv_freq") || name.ends_with(".attn.bias") ||
         name.ends_with(".attn.masked_bias") ||
         std::ranges::any_of(kParts, [&](std::string_view part) { return name.starts_with(part); });
}

}  // namespace

void StoredTensor::read_row(size_t row, std::span<float> values) const {
  std::vector<std::byte> bytes(row_bytes(type, values.size()));
  file->read(begin + uint64_t{row} * bytes.size(), bytes);
  decode_row(type, bytes.data(), values.size(), values.data());
}

void StoredTensor::refuse(const std::string& complaint) const {
  file->refuse(Printable(name).c_str() + (" " + complaint));
}

std::vector<StoredTensor> read_safetensors(const fs::path& path,
                                           bool (*wanted)(const std::string& name)) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string text = read_header(*file);
  const JsonValue header = JsonValue::parse(text, file->name());
  const std::vector<std::string> names = header.keys();
  if (names.size() != count_members(text)) file->refuse("its header names a tensor twice");

  const uint64_t data_start = kLengthBytes + text.size();
  std::vector<StoredTensor> tensors;
  for (const std::string& name : names) {
    if (name == "__metadata__") continue;
    StoredTensor& tensor = tensors.emplace_back();
    tensor.file = file;
    tensor.name = name;
    if (name.size() > limits::kNameBytes) {
      tensor.refuse("has a longer name than the limit of " + to_string(limits::kNameBytes) +
                    " bytes");
    }
    read_place(header[name]["data_offsets"], data_start, tensor);
    if (wanted(name)) read_type_and_shape(header[name], tensor);
  }
  check_cover(tensors, data_start, *file);
  std::erase_if(tensors, [&](const StoredTensor& tensor) { return !wanted(tensor.name); });
  return tensors;
}

void check_model_folder(const fs::path& folder) {
  const auto refuse = [&](const std::string& reason) {
    throw Failure(folder.string() + ": " + reason);
  };
  std::error_code error;
  if (!fs::is_directory(folder, error)) {
    refuse(error ? error.message() : "this is a file; give the folder that holds the model");
  }
  if (!is_present(folder / kWeightsFile) && !is_present(folder / kShardIndexFile)) {
    refuse(explain_missing_weights(folder));
  }
  if (!is_present(folder / kConfig)) {
    refuse(std::string("it has weights but no ") + kConfig +
           "; download that and tokenizer.json too");
  }
}

Checkpoint::Checkpoint(const fs::path& folder) : folder_(folder) {
  for (const std::string& shard : list_shards(folder)) {
    const auto wanted = [](const std::string& name) { return !is_needless(bare_name(name)); };
    for (const StoredTensor& tensor : read_safetensors(folder / shard, wanted)) {
      if (!tensors_.emplace(bare_name(tensor.name), tensor).second) {
        tensor.refuse("is also in another shard");
      }
    }
  }
}

bool Checkpoint::has(const std::string& name) const { return tensors_.contains(bare_name(name)); }

StoredTensor Checkpoint::take(const std::string& name, const std::vector<uint64_t>& shape) {
  const auto found = tensors_.find(bare_name(name));
  if (found == tensors_.end())
    throw Failure(folder_.string() + ": the tensor " + name + " is missing");
  const StoredTensor& tensor = found->second;
  if (tensor.shape != shape) {
    tensor.refuse("has shape " + shape_text(tensor.shape) + "; " + kConfig + " implies " +
                  shape_text(shape));
  }
  taken_.insert(found->first);
  return tensor;
}

void Checkpoint::pass_over(const std::string& name) { taken_.insert(bare_name(name)); }

void Checkpoint::check_all_taken() const {
  for (const auto& [name, tensor] : tensors_) {
    if (taken_.contains(name)) continue;
    tensor.refuse(std::string("is not part of the model that ") + kConfig +
                  " describes, or belongs to a feature that Shears lacks");
  }
}

}  // namespace shears
