#include "tools/support/convert/checkpoint.h"

#include <algorithm>
#include <set>
#include <utility>

#include "tools/support/files/json_value.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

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

// Tables that follow from the config, which older checkpoints saved, and the parts that see images.
bool is_needless(std::string_view name) {
  return name.ends_with(".rotary_emb.inv_freq") || name.ends_with(".attn.bias") ||
         name.ends_with(".attn.masked_bias") || name.starts_with("vision_tower.") ||
         name.starts_with("multi_modal_projector.");
}

}  // namespace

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
  auto node = tensors_.extract(bare_name(name));
  if (node.empty()) throw Failure(folder_.string() + ": the tensor " + name + " is missing");
  StoredTensor& tensor = node.mapped();
  if (tensor.shape != shape) {
    tensor.refuse("has shape " + shape_text(tensor.shape) + "; " + kConfig + " implies " +
                  shape_text(shape));
  }
  return std::move(tensor);
}

void Checkpoint::check_all_taken() const {
  if (tensors_.empty()) return;
  tensors_.begin()->second.refuse(std::string("is no part of the model that ") + kConfig +
                                  " describes, or belongs to a feature that Shears lacks");
}

}  // namespace shears
