// A model's folder gives a Failure and no file, or a file that generates a token.
//
// An input is the folder's files, with a NUL after each. Of model.safetensors it has only the
// header and the size of the data, which is zeros. The last file, a shard, is whole.
#include "tools/support/convert/convert.h"

#include <algorithm>
#include <cstring>

#include "tests/fuzz/target.h"
#include "tests/support/tiny_model.h"
#include "tests/tools/support/convert/tiny_folder.h"
#include "tools/support/program/failure.h"

namespace shears::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::array kNames = {"config.json",
                               "tokenizer.json",
                               "tokenizer_config.json",
                               "generation_config.json",
                               "special_tokens_map.json",
                               "vocab.json",
                               "merges.txt",
                               "chat_template.jinja",
                               "model.safetensors.index.json",
                               "model.safetensors",
                               "",
                               "model-2.safetensors"};
constexpr size_t kHeader = 9, kDataSize = 10, kShard = 11;
using Files = std::array<std::string, kNames.size()>;

constexpr std::string_view kConfigWords =
    "text_config quantization_config head_dim num_key_value_heads tie_word_embeddings rope_scaling "
    "rope_parameters rope_theta rope_type type default linear llama3 factor low_freq_factor "
    "high_freq_factor original_max_position_embeddings partial_rotary_factor sliding_window "
    "sliding_window_pattern use_sliding_window max_window_layers layer_types full_attention "
    "sliding_attention no_rope_layers no_rope_layer_interval rope_local_base_freq "
    "query_pre_attn_scalar word_embed_proj_dim llama mistral qwen2 qwen3 smollm3 gemma3_text gpt2 "
    "opt bos_token_id eos_token_id bos_token eos_token unk_token pad_token add_bos_token content "
    "chat_template name template added_tokens id special normalizer post_processor Sequence NFC "
    "ByteLevel Metaspace Digits ignore_merges byte_fallback <0x41> <|im_end|> weight_map "
    "model-2.safetensors __metadata__ lm_head.weight h.0.attn.bias dtype F32 F16 BF16 I64 "
    "granite granitemoehybrid phi3 ministral3 mistral3 attention mamba yarn longrope su mscale "
    "attention_factor short_factor long_factor llama_4_scaling_beta lstrip rstrip";

Files split_files(std::string_view input) {
  Files files;
  for (size_t i = 0; i < files.size(); ++i) {
    files[i] = input.substr(0, i == kShard ? input.size() : input.find('\0'));
    input.remove_prefix(std::min(files[i].size() + 1, input.size()));
  }
  return files;
}

std::string join(const Files& files) {
  std::string input;
  for (size_t i = 0; i < kShard; ++i) input += files[i] + '\0';
  return input + files[kShard];
}

Files read_folder(const fs::path& folder) {
  Files files;
  for (size_t i = 0; i < files.size(); ++i) {
    if (fs::is_regular_file(folder / kNames[i])) files[i] = read_file(folder / kNames[i]);
  }
  if (files[kHeader].empty()) return files;
  uint64_t size = 0;
  std::memcpy(&size, files[kHeader].data(), sizeof(size));
  files[kDataSize] = std::to_string(files[kHeader].size() - sizeof(size) - size);
  files[kHeader] = files[kHeader].substr(sizeof(size), static_cast<size_t>(size));
  return files;
}

void write_folder(Files files, const fs::path& folder) {
  if (const uint64_t size = files[kHeader].size(); size > 0) {
    const size_t data = std::strtoul(files[kDataSize].c_str(), nullptr, 10) % (1 << 17);
    files[kHeader] = text_of(std::as_bytes(std::span(&size, 1))) + files[kHeader];
    files[kHeader].resize(files[kHeader].size() + data);
  }
  for (size_t i = 0; i < files.size(); ++i) {
    if (i != kDataSize && !files[i].empty()) write_file(folder / kNames[i], files[i]);
  }
}

std::vector<std::string> convert_seeds() {
  const TinyFolder min(minimal_model({.type = WeightType::bf16}));
  Files sharded = read_folder(min.path());
  std::vector<std::string> inputs = {join(sharded)};
  sharded[kShard] = read_file(min / kNames[kHeader]);
  sharded[kHeader].clear();
  sharded[kHeader - 1] = R"({"weight_map":{"lm_head.weight":"model-2.safetensors"}})";
  inputs.push_back(join(sharded));
  for (const fs::path& family : fs::directory_iterator(SHEARS_FIXTURES "/families")) {
    if (fs::is_directory(family)) inputs.push_back(join(read_folder(family)));
  }
  std::ranges::sort(inputs);
  return inputs;
}

void mutate_convert(std::string& input, Random& random) {
  Files files = split_files(input);
  constexpr std::array<size_t, 12> kOften = {0, 0, 0, 1, 1, 1, 2, 3, 4, 5, 8, kHeader};
  mutate_json(files[one_of(kOften, random)], kConfigWords, random);
  input = join(files);
}

void run_convert(std::string_view input) {
  const TempFolder folder;
  const fs::path output = folder / "model.gguf";
  write_folder(split_files(input), folder.path());
  constexpr std::array kTypes = {WeightType::f16, WeightType::q8_0, WeightType::q4_0};
  try {
    convert_folder(folder.path(), output, kTypes[input.size() % kTypes.size()]);
  } catch (const Failure& failure) {
    expect_clear(failure.what(), folder.path().string());
    return expect(!fs::exists(output), "a failure leaves no file");
  }
  const std::string file = read_file(output);
  expect(try_opening(bytes_of(file)) != nullptr, "a converted file opens");
  try_model(bytes_of(file), trial_options());
}

}  // namespace

const Target kConvert = {"convert", convert_seeds, run_convert, mutate_convert, 1 << 15};

}  // namespace shears::fuzz
