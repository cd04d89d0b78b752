#include "tools/support/convert/convert.h"

#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "kernels/panels.h"
#include "runtime/model/model.h"
#include "tests/tools/support/convert/tiny_folder.h"
#include "tools/support/convert/quantize.h"

namespace shears {
namespace {

using namespace std::string_literals;

bool converts_to(const TinyFolder& folder, TinyModel expected, WeightType type = WeightType::f32) {
  const TempFolder out;
  convert_folder(folder.path(), out / "converted.gguf", type);
  expected.metadata["general.name"] = folder.path().filename().string();
  expected.save(out / "expected.gguf");
  return read_file(out / "converted.gguf") == read_file(out / "expected.gguf");
}

// Rounds every weight to `type`, and stores it so.
TinyModel stored_as(WeightType type, TinyModel model) {
  for (TinyTensor& tensor : model.tensors) {
    std::vector<std::byte> bytes(row_bytes(type, tensor.values.size()));
    encode_row(type, tensor.values, bytes);
    decode_row(type, bytes.data(), tensor.values.size(), tensor.values.data());
    tensor.type = type;
  }
  return model;
}

TEST_CASE("a folder converts to the very file that it was made from, in each type") {
  Shape shape = kTinyShape;
  shape.head_size = 48;
  for (const bool tied : {true, false}) {
    const TinyFolder folder(TinyModel({.shape = shape, .tied = tied}));
    for (size_t i = 0; i < kEncodableFormats.size(); ++i) {
      CAPTURE(i);
      const auto type = static_cast<WeightType>(i);
      const WeightType outer = type == WeightType::q4_0 ? WeightType::q8_0 : type;
      const TinyModel expected({.shape = shape,
                                .type = type,
                                .role_types = {{Role::embedding, outer}, {Role::output, outer}},
                                .tied = tied});
      CHECK(converts_to(folder, expected, type));
    }
  }
}

TEST_CASE("shards in half precision convert too") {
  for (const WeightType type : {WeightType::f16, WeightType::bf16}) {
    const TinyModel stored = stored_as(type, TinyModel());
    CHECK(converts_to(TinyFolder(stored, 3), stored_as(WeightType::f32, stored)));
  }
}

TEST_CASE("the ways in which versions of transformers spell a config mean the same") {
  Shape shape = kTinyShape;
  shape.kv_heads = shape.heads;
  shape.rope->base = 500000;
  const TinyModel model({.shape = shape, .tied = false});
  const TinyFolder folder(model);
  folder.patch("config.json", R"({"head_dim": null, "num_key_value_heads": null, "rope_theta": null,
      "tie_word_embeddings": null, "hidden_act": "silu", "attention_bias": false,
      "max_position_embeddings": 256.0, "hidden_size": 6.4e1,
      "rope_parameters": {"rope_type": "default", "rope_theta": 500000}})");
  folder.patch("model.safetensors", R"({"model.layers.0.self_attn.rotary_emb.inv_freq":
      {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}})");
  CHECK(converts_to(folder, model));

  folder.patch("config.json", R"({"tie_word_embeddings": true})");
  CHECK_MESSAGE(converts_to(folder, model), "a stored output matrix is kept");
}

TEST_CASE("a model is named for its folder, however that is spelled, if the name is UTF-8") {
  const auto name_from = [](const std::string& name, const char* ending) {
    const TempFolder parent;
    std::filesystem::copy(TinyFolder().path(), parent / name);
    convert_folder(parent / (name + ending), parent / "out.gguf", WeightType::q8_0);
    const Result<Model> model = Model::open((parent / "out.gguf").c_str());
    return std::string(*model->gguf().string("general.name", "none"));
  };
  CHECK(name_from("Tiny-1.5B", "/") == "Tiny-1.5B");
  CHECK(name_from("mod\u00e8le", "/.") == "mod\u00e8le");
  CHECK(name_from("mod\xe8le", "") == "none");
}

TEST_CASE("JSON saved on Windows reads the same") {
  const TinyFolder folder;
  std::string utf16 = "\xff\xfe";
  for (const char c : read_file(folder / "config.json"))
    utf16 += c == '\n' ? "\r\0\n\0"s : std::string{c, '\0'};
  write_file(folder / "config.json", utf16);
  write_file(folder / "tokenizer.json", "\xef\xbb\xbf" + read_file(folder / "tokenizer.json"));
  CHECK(converts_to(folder, TinyModel()));
}

TEST_CASE("the tokenizer's settings reach the file") {
  const TinyFolder folder;
  TinyModel expected;
  Metadata& metadata = expected.metadata;
  SUBCASE("merges as pairs") {
    folder.patch("tokenizer.json", R"({"model": {"merges": [["h", "e"], ["i", "n"]]}})");
    metadata["tokenizer.ggml.merges"] = std::vector{"h e"s, "i n"s};
  }
  SUBCASE("GPT-2's pre-tokenizer") {
    folder.patch("tokenizer.json",
                 R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}})");
    metadata["tokenizer.ggml.pre"] = "gpt-2"s;
  }
  SUBCASE("added tokens that are not flagged as special") {
    folder.patch("tokenizer.json", R"({"added_tokens": [{"id": 0, "content": "<think>"},
        {"id": 1, "content": "<|im_start|>"}, {"id": 2, "content": "<|im_end|>"}]})");
    std::get<std::vector<std::string>>(metadata["tokenizer.ggml.tokens"])[0] = "<think>";
    std::get<std::vector<int32_t>>(metadata["tokenizer.ggml.token_type"])[0] = 4;
  }
  SUBCASE("a BOS by setting") {
    folder.patch("tokenizer_config.json", R"({"add_bos_token": true})");
    metadata["tokenizer.ggml.add_bos_token"] = true;
  }
  SUBCASE("a BOS by post-processor") {
    folder.patch("tokenizer.json", R"({"post_processor": {"type": "Sequence", "processors": [
        {"type": "ByteLevel"}, {"type": "TemplateProcessing",
         "single": [{"SpecialToken": {"id": "<|endoftext|>"}}, {"Sequence": {"id": "A"}}]}]}})");
    metadata["tokenizer.ggml.add_bos_token"] = true;
    metadata["tokenizer.ggml.bos_token_id"] = kTinyEndOfText;
  }
  SUBCASE("several end tokens") {
    write_file(folder / "generation_config.json", R"({"eos_token_id": [0, 2]})");
    metadata["tokenizer.ggml.eot_token_id"] = kTinyEndOfText;
  }
  SUBCASE("more end tokens than GGUF has keys for") {
    write_file(folder / "generation_config.json", R"({"eos_token_id": [0, 1, 2, 9, 0]})");
    metadata["tokenizer.ggml.eot_token_id"] = kTinyEndOfText;
    metadata["tokenizer.ggml.eom_token_id"] = kTinyTurnStart;
    metadata["tokenizer.ggml.eos_token_ids"] = std::vector{2, 0, 1, 9};
  }
  SUBCASE("tokens that strip white space") {
    folder.patch("tokenizer.json", R"({"added_tokens": [
        {"id": 0, "content": "<|endoftext|>", "lstrip": true},
        {"id": 1, "content": "<|im_start|>", "lstrip": false, "rstrip": true},
        {"id": 2, "content": "<|im_end|>", "lstrip": true, "rstrip": true}]})");
    std::vector<int32_t> strips = {1, 2, 3};
    strips.resize(kTinyShape.vocabulary);
    metadata["tokenizer.shears.token_strips"] = strips;
  }
  SUBCASE("ids from config.json alone") {
    std::filesystem::remove(folder / "tokenizer_config.json");
    folder.patch("config.json", R"({"bos_token_id": 1, "eos_token_id": 2})");
    metadata.erase("tokenizer.chat_template");
  }
  SUBCASE("special_tokens_map.json") {
    write_file(folder / "special_tokens_map.json", R"({"pad_token": "<|endoftext|>"})");
    metadata["tokenizer.ggml.padding_token_id"] = kTinyEndOfText;
  }
  SUBCASE("named templates") {
    folder.patch("tokenizer_config.json", R"({"chat_template":
        [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]})");
    metadata["tokenizer.chat_template"] = "plain"s;
  }
  SUBCASE("a template in its own file") {
    write_file(folder / "chat_template.jinja", "<s>one\r\ntwo");
    metadata["tokenizer.chat_template"] = "<s>one\ntwo"s;
  }
  CHECK(converts_to(folder, expected));
}

}  // namespace
}  // namespace shears
