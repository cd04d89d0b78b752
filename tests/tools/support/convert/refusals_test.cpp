#include <doctest/doctest.h>

#include <cmath>
#include <iterator>
#include <string>

#include "runtime/base/limits.h"
#include "tests/support/mentions.h"
#include "tests/tools/support/convert/tiny_folder.h"
#include "tools/support/convert/convert.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kLfsPointer = "version https://git-lfs.github.com/spec/v1\nsize 269060552\n";

// It also checks that the failure leaves an earlier output as it was, and nothing beside it.
std::string error_of(const fs::path& folder, WeightType type = WeightType::q8_0) {
  const TempFolder out;
  write_file(out / "model.gguf", "earlier");
  try {
    convert_folder(folder, out / "model.gguf", type);
  } catch (const Failure& failure) {
    CHECK(read_file(out / "model.gguf") == "earlier");
    CHECK(std::distance(fs::directory_iterator(out.path()), {}) == 1);
    return failure.what();
  }
  return "";
}

void check_patch(const std::string& file, const std::string& changes, const std::string& expected) {
  const TinyFolder folder(TinyModel(), file == kIndex ? 2 : 1);
  folder.patch(file, changes);
  check_mentions(error_of(folder.path()), expected);
}

void check_contents(const std::string& file, const std::string& bytes,
                    const std::string& expected) {
  const TinyFolder folder;
  write_file(folder / file, bytes);
  check_mentions(error_of(folder.path()), file + ": ");
  check_mentions(error_of(folder.path()), expected);
}

void check_without(const std::string& file, const std::string& expected, size_t shards = 1) {
  const TinyFolder folder(TinyModel(), shards);
  fs::remove(folder / file);
  check_mentions(error_of(folder.path()), expected);
}

TEST_CASE("a folder that holds something else is told what to do") {
  const TempFolder folder;
  check_mentions(error_of(folder / "absent"), "No such file");
  check_mentions(error_of(folder.path()), "no model in this folder");
  write_file(folder / "pytorch_model.bin", "PK\x03\x04");
  check_mentions(error_of(folder.path()), "pickle (pytorch_model.bin)");
  check_mentions(error_of(folder / "pytorch_model.bin"), "give the folder");
  write_file(folder / "a.gguf", "GGUF");
  check_mentions(error_of(folder.path()), "give the file itself, such as a.gguf");
}

TEST_CASE("an unfinished download is recognised") {
  check_without("config.json", "no config.json");
  check_without("tokenizer.json", "no tokenizer.json");
  check_without(kIndex, kIndex, 2);
  check_without("model-2.safetensors", "model-2.safetensors: No such file", 2);
  check_contents(kWeights, kLfsPointer, "git lfs pull");
  check_contents("tokenizer.json", kLfsPointer, "git lfs pull");
  check_contents("config.json", "<!doctype html>", "HTML");
  check_contents(kWeights, "", "empty");
  const std::string weights = read_file(TinyFolder() / kWeights);
  for (const size_t size : {size_t{5}, size_t{100}, weights.size() - 1}) {
    check_contents(kWeights, weights.substr(0, size), "cut off");
  }
}

TEST_CASE("bad JSON is refused with its place") {
  check_contents("config.json", "{\n\"a\": 1,\n}", "line 3");
  check_contents("config.json", "[]", "expected an object");
  check_contents("config.json", "{\"a\":" + std::string(100000, '['), "nested deeper");
  check_patch("config.json", R"({"hidden_size": "64\u001b"})", R"(hidden_size is "64\u001b")");
  check_patch("config.json", R"({"hidden_size": -64})", "hidden_size is -64");
  check_patch("config.json", R"({"hidden_size": 64.5})", "hidden_size is 64.5");
  check_patch("config.json", R"({"hidden_size": 1e30})", "hidden_size is 1e+30");
  check_patch("config.json", R"({"vocab_size": null})", "vocab_size is missing");
  check_patch("config.json", R"({"rope_scaling": 2})", "expected an object");

  const TinyFolder folder;
  folder.patch("config.json", R"({"note": "\")" + std::string(100, '[') + "\"}");
  CHECK_MESSAGE(error_of(folder.path()).empty(), "brackets in a string are no nesting");
}

TEST_CASE("a config with a feature that the forward pass lacks is refused") {
  const auto check_config = [](const char* changes, const char* expected) {
    check_patch("config.json", changes, expected);
  };
  check_config(R"({"model_type": "mamba"})", "\"mamba\"; Shears converts llama, mistral");
  check_config(R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", "has linear and llama3");
  check_config(R"({"rope_scaling": {"type": "yarn", "truncate": false}})", "without truncation");
  check_config(R"({"rope_scaling": {"type": "yarn", "attn_factor": 0.9}})", "attn_factor is 0.9");
  check_config(R"({"model_type": "ministral3"})", "rope_parameters is missing");
  check_config(R"({"model_type": "phi3", "partial_rotary_factor": 2})", "up to 1");
  check_config(R"({"model_type": "phi3", "rope_scaling": {"type": "su", "short_factor": [1]}})",
               "each of 8 pairs");
  check_config(R"({"model_type": "granite", "logits_scaling": 0})", "divisor of logits is 0");
  check_config(R"({"model_type": "granitemoehybrid"})", "lacks Mamba layers");
  check_config(R"({"model_type": "granitemoehybrid", "layer_types": ["attention", "mamba"]})",
               "lacks Mamba layers");
  check_config(R"({"model_type": "granitemoehybrid", "layer_types": ["attention", "attention"]})",
               "without RoPE");
  check_config(R"({"rope_parameters": {"rope_type": "longrope"}})", "RoPE scaling");
  check_config(R"({"rope_parameters": {"rope_type": "llama3", "factor": 0}})", "factor is 0");
  check_config(R"({"final_logit_softcapping": 30})", "a cap on logits");
  check_config(R"({"query_pre_attn_scalar": 168})", "the head size");
  check_config(R"({"partial_rotary_factor": 0.5})", "partial RoPE");
  check_config(R"({"rope_interleaved": true})", "interleaved");
  check_config(R"({"hidden_act": "gelu"})", "gelu");
  check_config(R"({"attention_bias": true})", "biases");
  check_config(R"({"mlp_bias": true})", "biases");
  check_config(R"({"num_local_experts": 8})", "experts");
  check_config(R"({"model_type": "mistral", "layer_types": ["chunked", "chunked"]})", "chunked");
  check_config(R"({"quantization_config": {"quant_method": "gptq"}})", "float weights");
  check_config(R"({"num_attention_heads": 0, "head_dim": null})", "number of heads is 0");
  check_config(R"({"vocab_size": 1000000000000})", "vocabulary size");
}

TEST_CASE("tensors must be those that the config describes") {
  check_patch("config.json", R"({"intermediate_size": 128})",
              "[96, 64]; config.json implies [128, 64]");
  check_patch("config.json", R"({"num_hidden_layers": 3})",
              "model.layers.2.input_layernorm.weight is missing");
  check_patch("config.json", R"({"num_hidden_layers": 1})",
              "model.layers.1.input_layernorm.weight is not part");
  check_patch("config.json", R"({"tie_word_embeddings": false})", "lm_head.weight is missing");
}

TEST_CASE("each rule for safetensors is checked") {
  const auto check_norm = [](const std::string& changes, const char* expected) {
    check_patch(kWeights, R"({"model.norm.weight": )" + changes + "}", expected);
  };
  check_norm(R"({"dtype": "F8_E4M3"})", "F8_E4M3");
  check_norm(R"({"dtype": "F16"})", "a span of 128 bytes");
  check_norm(R"({"shape": [4294967296, 4294967296]})", "overflows");
  check_norm(R"({"data_offsets": [256, 0]})", "a start and an end");
  check_norm(R"({"data_offsets": [0]})", "a start and an end");
  check_norm(R"({"data_offsets": [18446744073709551500, 18446744073709551615]})", "cut off");
  check_norm(R"({"data_offsets": [4, 260]})", "overlaps");
  check_norm("null", "256 bytes belong to no tensor");
  check_contents(kWeights, read_file(TinyFolder() / kWeights) + "more", "4 bytes belong to no");
  check_contents(kWeights, "\x0f\0\0\0\0\0\0\0"s + R"({"a":{},"a":{}})", "a tensor twice");
  check_contents(kWeights, "\x04\0\0\0\0\0\0\0{}\0!"s, "a NUL byte");
  check_patch(kWeights, R"({"h.0.attn.bias": {"data_offsets": [0, 99999999]}})", "cut off");
  check_contents(kWeights, "\xff\xff\xff\xff\0\0\0\0{}"s, "the limit is");
  check_contents(kWeights, "\x40\0\0\0\0\0\0\0"s + std::string(64, '['), "nested deeper");
}

TEST_CASE("a file, a name or a list past its limit is refused") {
  const auto zeros = [](size_t count) {
    std::string list = "[0";
    while (--count > 0) list += ",0";
    return list + "]";
  };
  const std::string too_many = zeros(limits::kJsonElements + 1);
  check_patch(kWeights, R"({"model.norm.weight": {"shape": )" + too_many + "}}", "256 elements");
  check_patch("config.json", R"({"eos_token_id": )" + too_many + "}", "256 elements");
  check_patch("tokenizer.json",
              R"({"post_processor": {"type": "Sequence", "processors": )" + too_many + "}}",
              "256 elements");
  check_patch(kWeights, "{\"" + std::string(limits::kNameBytes + 1, 'a') + "\": {}}",
              "a longer name than the limit of 256 bytes");

  const TinyFolder folder;
  fs::resize_file(folder / "config.json", limits::kJsonBytes + 1);
  check_mentions(error_of(folder.path()), std::to_string(limits::kJsonBytes));
}

TEST_CASE("shards stay inside the folder, and hold each tensor once") {
  for (const std::string name :
       {"../a.safetensors", "/a.safetensors", "..", "a\\u0000.safetensors"}) {
    check_patch(kIndex, R"({"weight_map": {"model.norm.weight": ")" + name + "\"}}", "same folder");
  }
  const TinyFolder folder(TinyModel(), 2);
  fs::copy(folder / "model-1.safetensors", folder / "copy.safetensors");
  folder.patch(kIndex, R"({"weight_map": {"extra": "copy.safetensors"}})");
  check_mentions(error_of(folder.path()), "also in another shard");
}

TEST_CASE("a weight that the output type cannot hold stops the conversion") {
  TinyModel model;
  model.tensor(Role::down, 1).at(63, 95) = 1e6F;
  check_mentions(error_of(TinyFolder(model).path(), WeightType::f16), "too large for f16");
  CHECK(error_of(TinyFolder(model).path(), WeightType::bf16).empty());
  model.tensor(Role::down, 1).at(63, 95) = std::nanf("");
  check_mentions(error_of(TinyFolder(model).path(), WeightType::f32), "down_proj.weight holds NaN");
}

TEST_CASE("a tokenizer whose ids would come out differently is refused") {
  const auto check_tokenizer = [](const char* changes, const char* expected) {
    check_patch("tokenizer.json", changes, expected);
  };
  check_tokenizer(R"({"model": {"type": "Unigram"}})", "Unigram");
  check_tokenizer(R"({"model": {"byte_fallback": true}})", "byte fallback");
  check_tokenizer(R"({"model": {"ignore_merges": true}})", "whole words");
  check_tokenizer(R"({"normalizer": {"type": "NFC"}})", "NFC");
  check_tokenizer(R"({"pre_tokenizer": {"pretokenizers": [{"type": "Split"},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}})",
                  "'Split + ByteLevel(no regex)'");
  check_tokenizer(R"({"added_tokens": [{"id": 0, "content": "<mask>", "single_word": true}]})",
                  "single_word");
  check_tokenizer(R"({"post_processor": {"type": "TemplateProcessing",
      "single": [{"Sequence": {}}, {"SpecialToken": {"id": "<|im_end|>"}}]}})",
                  "in front of a text");
  check_tokenizer(R"({"model": {"vocab": {"far": 301}}})", "vocab_size of 301");
  check_tokenizer(R"({"model": {"vocab": {"twin": 100}}})", "another token has that id");
  check_tokenizer(R"({"model": {"merges": [["a b", "c"]]}})", "merges[0]");
  check_tokenizer(R"({"model": {"merges": ["no such"]}})", "no such");
  check_patch("tokenizer_config.json", R"({"eos_token": "</s>"})", "no such token");
  std::string ids = "0";
  for (size_t id = 1; id <= limits::kEndTokens; ++id) ids += "," + std::to_string(id);
  check_patch("config.json", R"({"eos_token_id": [)" + ids + "]}", "the limit is 64 tokens");
}

}  // namespace
}  // namespace shears
