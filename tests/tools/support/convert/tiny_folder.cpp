#include "tests/tools/support/convert/tiny_folder.h"

#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "tools/support/convert/quantize.h"

namespace shears {
namespace {

using nlohmann::json;

// Spelled out again, so that a slip in the architecture's own table shows.
std::string checkpoint_name(const std::string& gguf_name) {
  const std::map<std::string, std::string> names = {{"token_embd", "model.embed_tokens"},
                                                    {"output_norm", "model.norm"},
                                                    {"output", "lm_head"},
                                                    {"attn_norm", "input_layernorm"},
                                                    {"attn_q", "self_attn.q_proj"},
                                                    {"attn_k", "self_attn.k_proj"},
                                                    {"attn_v", "self_attn.v_proj"},
                                                    {"attn_output", "self_attn.o_proj"},
                                                    {"ffn_norm", "post_attention_layernorm"},
                                                    {"ffn_gate", "mlp.gate_proj"},
                                                    {"ffn_up", "mlp.up_proj"},
                                                    {"ffn_down", "mlp.down_proj"}};
  const std::string stem = gguf_name.substr(0, gguf_name.rfind('.'));
  if (!stem.starts_with("blk.")) return names.at(stem) + ".weight";
  const size_t dot = stem.rfind('.');
  return "model.layers" + stem.substr(3, dot - 2) + names.at(stem.substr(dot + 1)) + ".weight";
}

template <class T>
const T& value_of(const TinyModel& model, const std::string& key) {
  return std::get<T>(model.metadata.at(key));
}

uint32_t size_of(const TinyModel& model, const std::string& key) {
  return value_of<uint32_t>(model, "llama." + key);
}

// A checkpoint has a head's even rows first, and then its odd ones.
std::vector<float> checkpoint_values(const TinyTensor& tensor, size_t head_size) {
  if (!tensor.name.ends_with("_q.weight") && !tensor.name.ends_with("_k.weight"))
    return tensor.values;
  std::vector<float> values;
  for (size_t head = 0; head < tensor.rows; head += head_size) {
    for (const size_t first : {head, head + 1}) {
      for (size_t row = first; row < head + head_size; row += 2) {
        const float* start = &tensor.values[row * tensor.columns];
        values.insert(values.end(), start, start + tensor.columns);
      }
    }
  }
  return values;
}

std::string join_safetensors(const json& header, const std::string& data) {
  const std::string text = header.dump();
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text + data;
}

// Returns the tensor's record in the header.
json append_tensor(const TinyTensor& tensor, size_t head_size, std::string& data) {
  const std::map<WeightType, std::string> dtypes = {
      {WeightType::f32, "F32"}, {WeightType::f16, "F16"}, {WeightType::bf16, "BF16"}};
  const size_t begin = data.size();
  data.resize(begin + tensor.rows * row_bytes(tensor.type, tensor.columns));
  encode_row(tensor.type, checkpoint_values(tensor, head_size),
             std::as_writable_bytes(std::span(data).subspan(begin)));
  return {{"dtype", dtypes.at(tensor.type)},
          {"shape", tensor.rows == 1 ? json::array({tensor.columns})
                                     : json::array({tensor.rows, tensor.columns})},
          {"data_offsets", {begin, data.size()}}};
}

void write_weights(const TinyModel& model, size_t shards, const std::filesystem::path& folder) {
  json index;
  for (size_t shard = 0; shard < shards; ++shard) {
    const std::string file =
        shards == 1 ? "model.safetensors" : "model-" + std::to_string(shard + 1) + ".safetensors";
    json header = {{"__metadata__", {{"format", "pt"}}}};
    std::string data;
    for (size_t i = shard; i < model.tensors.size(); i += shards) {
      const std::string name = checkpoint_name(model.tensors[i].name);
      header[name] = append_tensor(model.tensors[i], size_of(model, "attention.key_length"), data);
      index["weight_map"][name] = file;
    }
    write_file(folder / file, join_safetensors(header, data));
  }
  if (shards > 1) write_file(folder / "model.safetensors.index.json", index.dump());
}

json config_of(const TinyModel& model) {
  return {{"model_type", "llama"},
          {"num_hidden_layers", size_of(model, "block_count")},
          {"hidden_size", size_of(model, "embedding_length")},
          {"intermediate_size", size_of(model, "feed_forward_length")},
          {"num_attention_heads", size_of(model, "attention.head_count")},
          {"num_key_value_heads", size_of(model, "attention.head_count_kv")},
          {"head_dim", size_of(model, "attention.key_length")},
          {"vocab_size", size_of(model, "vocab_size")},
          {"max_position_embeddings", size_of(model, "context_length")},
          {"rms_norm_eps", value_of<float>(model, "llama.attention.layer_norm_rms_epsilon")},
          {"rope_theta", value_of<float>(model, "llama.rope.freq_base")},
          {"rope_scaling", nullptr},
          {"tie_word_embeddings", model.tensors[2].name != "output.weight"}};
}

json tokenizer_of(const TinyModel& model) {
  json tokenizer = json::parse(R"({
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Digits", "individual_digits": true},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": true}]},
    "model": {"type": "BPE"}})");
  const auto& texts = value_of<std::vector<std::string>>(model, "tokenizer.ggml.tokens");
  for (size_t id = 0; id < texts.size() && !texts[id].starts_with("[PAD"); ++id) {
    if (id < kTinyFirstByte) {
      tokenizer["added_tokens"].push_back({{"id", id}, {"content", texts[id]}, {"special", true}});
    } else {
      tokenizer["model"]["vocab"][texts[id]] = id;
    }
  }
  tokenizer["model"]["merges"] = value_of<std::vector<std::string>>(model, "tokenizer.ggml.merges");
  return tokenizer;
}

}  // namespace

TinyFolder::TinyFolder(const TinyModel& model, size_t shards) {
  const json settings = {
      {"bos_token", "<|im_start|>"},
      {"eos_token", {{"content", "<|im_end|>"}}},
      {"chat_template", value_of<std::string>(model, "tokenizer.chat_template")}};
  write_file(folder_ / "config.json", config_of(model).dump(2));
  write_file(folder_ / "tokenizer.json", tokenizer_of(model).dump(2));
  write_file(folder_ / "tokenizer_config.json", settings.dump(2));
  write_weights(model, shards, path());
}

void TinyFolder::patch(const std::string& file, const std::string& changes) const {
  const auto patched = [&](const std::string& text) {
    json document = json::parse(text);
    document.merge_patch(json::parse(changes));
    return document;
  };
  const std::string bytes = read_file(folder_ / file);
  if (file.ends_with(".json")) return write_file(folder_ / file, patched(bytes).dump(2));
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof(length));
  write_file(folder_ / file,
             join_safetensors(patched(bytes.substr(8, length)), bytes.substr(8 + length)));
}

}  // namespace shears
