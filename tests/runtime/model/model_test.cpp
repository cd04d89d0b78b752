#include "runtime/model/model.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "tests/support/mentions.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tiny_model.h"
#include "tools/support/convert/quantize.h"

namespace shears {
namespace {

using namespace std::string_literals;

// Empty if the model loads.
std::string error_of(const TinyModel& tiny) { return Model::view(tiny.bytes()).status().message(); }

std::string error_with(const std::string& key, const MetadataValue& value) {
  TinyModel tiny;
  tiny.metadata[key] = value;
  return error_of(tiny);
}

std::string error_with_tensor(const std::string& name) {
  TinyModel tiny;
  tiny.tensors.push_back({name, WeightType::f32, 8, 1, std::vector<float>(8)});
  return error_of(tiny);
}

bool holds(const Tensor& tensor, const TinyTensor& expected) {
  std::vector<std::byte> encoded(expected.rows * row_bytes(expected.type, expected.columns));
  encode_row(expected.type, expected.values, encoded);
  return tensor.name == expected.name && tensor.type == expected.type &&
         tensor.columns == expected.columns && tensor.rows == expected.rows &&
         std::ranges::equal(tensor.bytes, encoded);
}

// What the forward pass relies on without checking.
bool is_usable(const Model& model, std::span<const std::byte> file) {
  const Shape& shape = model.shape();
  bool usable = check_shape(shape, model.architecture()).ok();
  for_each_tensor(model.architecture(), shape, model.tied(), [&](const TensorPlace& place) {
    const Result<Tensor> tensor = model.gguf().tensor(GgufName(place, &model.architecture()));
    const std::byte* start = tensor->bytes.data();
    usable &= tensor->columns == shape.size_of(place.spec().columns) &&
              tensor->rows == shape.size_of(place.spec().rows) &&
              tensor->bytes.size() == tensor->rows * row_bytes(tensor->type, tensor->columns) &&
              start >= file.data() && start + tensor->bytes.size() <= file.data() + file.size();
  });
  return usable;
}

size_t header_bytes(std::span<const std::byte> file) {
  return Model::view(file)->tensor(Role::embedding).bytes.data() - file.data();
}

TEST_CASE("every role finds its own tensor, in several weight types") {
  Shape shape = kTinyShape;
  shape.layers = 11;
  shape.head_size = 48;  // The heads together are wider than the model.
  for (size_t type = 0; type < kEncodableFormats.size(); ++type) {
    CAPTURE(type);
    TinyModel tiny({.shape = shape,
                    .type = static_cast<WeightType>(type),
                    .role_types = {{Role::embedding, WeightType::q8_0}},
                    .tied = false});
    const std::vector<std::byte> file = tiny.bytes();
    const Result<Model> model = Model::view(file);
    REQUIRE_MESSAGE(model.ok(), model.status().message());
    CHECK_FALSE(model->tied());
    CHECK(is_usable(*model, file));
    for_each_tensor(kLlama, shape, false, [&](const TensorPlace& place) {
      CHECK(holds(model->tensor(place.role, place.layer), tiny.tensor(place.role, place.layer)));
    });
  }
}

TEST_CASE("a tied model opened from a path has its sizes, and its embedding as the output") {
  const TempFolder folder;
  TinyModel tiny;
  tiny.save(folder / "tiny.gguf");
  Result<Model> opened = Model::open((folder / "tiny.gguf").c_str());
  REQUIRE(opened.ok());
  const Model model = std::move(*opened);
  CHECK(model.shape() == kTinyShape);
  CHECK(model.file().bytes().size() == tiny.bytes().size());
  CHECK(model.tied());
  CHECK(holds(model.tensor(Role::output), tiny.tensor(Role::embedding)));
}

TEST_CASE("each family's shape survives its file, and each of its tensors is needed") {
  for (const TinyOptions& family : tiny_families()) {
    const TinyModel tiny(family);
    const std::vector<std::byte> file = tiny.bytes();
    const Result<Model> model = Model::view(file);
    REQUIRE_MESSAGE(model.ok(), model.status().message());
    CHECK(&model->architecture() == family.architecture);
    CHECK(model->shape() == family.shape);
    for (const TinyTensor& tensor : tiny.tensors) {
      if (tensor.name == "rope_freqs.weight" && family.architecture != &kGemma4) continue;
      TinyModel without = tiny;
      std::erase_if(without.tensors, [&](const TinyTensor& t) { return t.name == tensor.name; });
      check_mentions(error_of(without), tensor.name + " is missing");
    }
  }
}

TEST_CASE("a split model opens by any of its parts, and says which one is wrong") {
  const TempFolder folder;
  TinyModel whole;
  const auto path = [&](size_t part) {
    return folder / ("m-0000" + std::to_string(part + 1) + "-of-00003.gguf");
  };
  for (uint32_t part = 0; part < 3; ++part) {
    TinyModel piece = whole;
    if (part > 0) piece.metadata.clear();
    piece.metadata.insert({{"split.no", part}, {"split.count", 3U}});
    piece.tensors.clear();
    // The first may hold only the metadata.
    for (size_t i = part - 1; part > 0 && i < whole.tensors.size(); i += 2)
      piece.tensors.push_back(whole.tensors[i]);
    piece.save(path(part));
  }
  for (size_t part = 0; part < 3; ++part) {
    const Result<Model> model = Model::open(path(part).c_str());
    REQUIRE_MESSAGE(model.ok(), model.status().message());
    CHECK(is_usable(*model, model->file().bytes()));
    CHECK(holds(model->tensor(Role::up, 1), whole.tensor(Role::up, 1)));
    CHECK(holds(model->tensor(Role::down, 1), whole.tensor(Role::down, 1)));
  }
  const auto error = [&] { return std::string(Model::open(path(0).c_str()).status().message()); };
  write_file(path(2), read_file(path(1)));
  check_mentions(error(), "part 3 of 3 of the model: split.no is 1; expected 2");
  write_file(path(2), "");
  check_mentions(error(), "part 3 of 3 of the model: the file is empty");
  std::filesystem::remove(path(1));
  check_mentions(error(), "part 2 of 3 of the model: No such file");
}

TEST_CASE("a model in too many parts is refused before the others are looked for") {
  const TempFolder folder;
  TinyModel tiny;
  tiny.metadata["split.count"] = 17U;
  tiny.save(folder / "m-00001-of-00017.gguf");
  check_mentions(Model::open((folder / "m-00001-of-00017.gguf").c_str()).status().message(),
                 "17 parts; the limit is 16");
}

TEST_CASE("keys that older files leave out have their defaults") {
  Shape shape = kTinyShape;
  shape.kv_heads = shape.heads;
  TinyModel tiny({.shape = shape});
  for (const char* key :
       {"attention.head_count_kv", "attention.key_length", "attention.value_length",
        "rope.dimension_count", "rope.freq_base", "vocab_size"}) {
    REQUIRE(tiny.metadata.erase("llama."s + key) == 1);
  }
  const std::vector<std::byte> file = tiny.bytes();
  const Result<Model> model = Model::view(file);
  REQUIRE(model.ok());
  CHECK(model->shape() == shape);

  tiny.metadata["llama.attention.head_count"] = 0U;
  check_mentions(error_of(tiny), "number of heads is 0");
}

TEST_CASE("a file that is no whole model is refused by name") {
  TinyModel vocabulary;
  vocabulary.tensors.clear();
  CHECK(Gguf::parse(vocabulary.bytes()).ok());
  check_mentions(error_of(vocabulary), "only a vocabulary");
  check_mentions(error_with("split.count", 3U), "one of 3 parts");
  check_mentions(error_with("general.type", "adapter"s), "'adapter'");
  check_mentions(error_with("general.architecture", "mamba\x1b"s),
                 "'mamba\\x1b'; Shears runs llama, smollm3, qwen2");
  check_mentions(Model::open(TempFolder().path().c_str()).status().message(), "a folder");
}

TEST_CASE("a size is checked before it is used") {
  check_mentions(error_with("llama.block_count", 0U), "layers is 0");
  check_mentions(error_with("llama.block_count", 257U), "layers is 257");
  check_mentions(error_with("llama.block_count", uint64_t{0x100000002}), "number of layers");
  check_mentions(error_with("llama.block_count", -2), "llama.block_count is -2");
  check_mentions(error_with("llama.block_count", "2"s), "type string; expected an integer");
  check_mentions(error_with("llama.embedding_length", 72U), "width is 72");
  check_mentions(error_with("llama.feed_forward_length", 100U), "feed-forward size is 100");
  check_mentions(error_with("llama.attention.head_count_kv", 0U), "KV heads is 0");
  check_mentions(error_with("llama.attention.head_count_kv", 3U), "multiple of its 3 KV heads");
  check_mentions(error_with("llama.attention.key_length", 24U), "head size is 24");
  check_mentions(error_with("llama.attention.key_length", 528U), "head size is 528");
  check_mentions(error_with("llama.vocab_size", 0U), "vocabulary size is 0");
  check_mentions(error_with("llama.context_length", 31U), "trained context is 31");

  Shape odd = kTinyShape;
  odd.heads = odd.kv_heads = 3;
  check_mentions(error_of(TinyModel({.shape = odd})), "all heads together is 48");

  for (const float bad : {0.0F, -1.0F, std::nanf(""), std::numeric_limits<float>::infinity()}) {
    check_mentions(error_with("llama.attention.layer_norm_rms_epsilon", bad), "norm epsilon");
    check_mentions(error_with("llama.rope.freq_base", bad), "RoPE base");
  }
  TinyModel tiny;
  tiny.metadata.erase("llama.context_length");
  check_mentions(error_of(tiny), "llama.context_length is missing");
}

TEST_CASE("a feature that the forward pass lacks is refused, never ignored") {
  check_mentions(error_with("llama.rope.scaling.type", "longrope"s),
                 "'longrope'; Shears has linear");
  check_mentions(error_with("llama.rope.scaling.yarn_truncate", false), "without truncation");
  check_mentions(error_with("llama.rope.scaling.yarn_attn_factor", 0.9F), "yarn_attn_factor");
  check_mentions(error_with("llama.attention.temperature_scale", 0.1F), "temperature_scale");
  check_mentions(error_with("llama.attention.head_dim", 32U), "head_dim is 32");
  check_mentions(error_with("llama.rope.scale_linear", -4.0F), "scaling factor is -4");
  check_mentions(error_with("llama.final_logit_softcapping", 30.0F), "a cap on logits");
  check_mentions(error_with("llama.norms_after", true), "post-norm layers");
  check_mentions(error_with("llama.attention.rope_pattern", std::vector{true}), "each of 2 layers");
  check_mentions(error_with("llama.rope.dimension_count", 8U), "partial RoPE");
  check_mentions(error_with("llama.attention.value_length", 32U), "value_length is 32");
  check_mentions(error_with("llama.expert_count", 8U), "experts");
  TinyModel long_window;
  long_window.metadata["llama.context_length"] = 131'072U;
  long_window.metadata["llama.attention.sliding_window"] = 65'536U;
  check_mentions(error_of(long_window), "sliding window is 65536");
  check_mentions(error_with("llama.attention.causal", false), "later tokens");
  check_mentions(error_with("llama.tensor_data_layout", "tiled"s), "the layout 'tiled'");
  check_mentions(error_with("llama.logit_scale", 0.5F), "llama.logit_scale");
  check_mentions(error_with_tensor("rope_freqs.weight"), "rope_freqs.weight");
  check_mentions(error_with_tensor("rope_factors_long.weight"), "rope_factors_long.weight");
  check_mentions(error_with_tensor("blk.0.attn_q.bias"), "biases");
  check_mentions(error_with_tensor("blk.2.attn_norm.weight"), "blk.2.attn_norm.weight");
}

TEST_CASE("Gemma 3 27B is known by its depth and refused, and no other model with it") {
  const auto error_at = [](const Architecture& architecture, size_t layers) {
    TinyOptions options = {.architecture = &architecture};
    options.shape.layers = layers;
    return error_of(TinyModel(options));
  };
  check_mentions(error_at(kGemma3, 62), "this is Gemma 3 27B");
  CHECK(error_at(kGemma3, 48).empty());
  CHECK(error_at(kLlama, 62).empty());
}

TEST_CASE("a feature that is switched off is no obstacle") {
  CHECK(error_with("llama.rope.scaling.type", "none"s).empty());
  CHECK(error_with("llama.rope.scaling.factor", 1.0F).empty());
  CHECK(error_with("llama.expert_count", 0U).empty());
  CHECK(error_with("llama.tensor_data_layout", "Meta AI original pth"s).empty());
  CHECK(error_with("split.count", 0U).empty());
  CHECK(error_with("general.license", "mit"s).empty());
  CHECK(error_with("llama.attention.head_dim", 16U).empty());
  CHECK(error_with("llama.attention.sliding_window", 262'144U).empty());
}

std::string error(const Architecture& architecture, const char* key, MetadataValue value) {
  TinyModel tiny(tiny_family(architecture));
  tiny.metadata[GgufName(architecture, key).c_str()] = std::move(value);
  return error_of(tiny);
}

TEST_CASE("what only Granite, Phi and Ministral state is checked") {
  constexpr const char* kKvHeads = "attention.head_count_kv";
  CHECK(error(kGranite, kKvHeads, std::vector{2, 2}).empty());
  CHECK(error(kGranite, "ssm.conv_kernel", 4U).empty());
  check_mentions(error(kGranite, kKvHeads, std::vector{0, 2}), "lacks Mamba layers");
  check_mentions(error(kGranite, kKvHeads, std::vector{2, 4}), "differ in their KV heads");
  check_mentions(error(kGranite, kKvHeads, std::vector{2}), "each of 2 layers");
  check_mentions(error(kGranite, "expert_count", 8U), "experts");
  check_mentions(error(kGranite, "rope.scaling.finetuned", false), "without RoPE");
  for (const char* key : {"embedding_scale", "attention.scale", "residual_scale", "logit_scale"}) {
    check_mentions(error(kGranite, key, 0.0F), "is 0; expected a finite number");
  }
  check_mentions(error(kPhi3, "rope.dimension_count", 18U), "rotated channels is 18");
  check_mentions(error(kPhi3, "rope.dimension_count", 11U), "a multiple of 2");
  check_mentions(error(kPhi3, "rope.dimension_count", 8U), "[6]; this model needs [4]");
  check_mentions(error(kPhi3, "rope.scaling.original_context_length", 0U), "context is 0");
  check_mentions(error(kMinistral3, "rope.scaling.original_context_length", 0U), "context is 0");
  check_mentions(error(kMinistral3, "rope.freq_base", 1.0F), "RoPE base");
  check_mentions(error(kMinistral3, "attention.temperature_scale", -1.0F), "scale is -1");
}

TEST_CASE("what only LFM2, Qwen3.5 and Gemma 4 state is checked") {
  check_mentions(error(kLfm2, "shortconv.l_cache", 5U), "convolution is 5; Shears runs 1 to 4");
  check_mentions(error(kLfm2, "attention.head_count_kv", std::vector{0, 0, 0}), "KV heads is 0");
  check_mentions(error(kLlama, "shortconv.l_cache", 3U), "a feature that Shears lacks");
  check_mentions(error(kQwen35, "attention.recurrent_layers", std::vector(3, true)),
                 "no layer of attention");
  check_mentions(error(kQwen35, "ssm.time_step_rank", 3U), "a multiple of 2");
  check_mentions(error(kQwen35, "ssm.state_size", 48U), "a multiple of 32");
  check_mentions(error(kQwen35, "nextn_predict_layers", 3U), "layers is 0");
  check_mentions(error(kGemma4, "attention.shared_kv_layers", 4U),
                 "lacks layers that differ in their feed-forward size");
  check_mentions(
      error(kGemma4, "attention.sliding_window_pattern", std::vector{true, true, true, false}),
      "layer 3 shares keys and values, but no earlier layer with the same kind of attention");
  check_mentions(error(kGemma4, "embedding_length_per_layer_input", 0U), "runs E2B and E4B");
  check_mentions(error(kGemma4, "attention.value_length_swa", 32U), "differ in size from keys");
  check_mentions(error(kGemma4, "final_logit_softcapping", -1.0F), "cap on logits is -1");
  check_mentions(error(kGemma4, "expert_count", 128U), "experts");
}

TEST_CASE(
    "a layer that predicts further tokens is passed over, and so are a sharing layer's keys") {
  const auto add = [](TinyModel& tiny, const char* name) {
    tiny.tensors.push_back({name, WeightType::f32, 8, 1, std::vector<float>(8)});
  };
  TinyModel qwen(tiny_family(kQwen35));
  qwen.metadata["qwen35.block_count"] = 4U;
  qwen.metadata["qwen35.nextn_predict_layers"] = 1U;
  qwen.metadata["qwen35.attention.recurrent_layers"] = std::vector{false, true, false, false};
  add(qwen, "blk.3.nextn.eh_proj.weight");
  const std::vector<std::byte> file = qwen.bytes();
  CHECK(unwrap(Model::view(file)).shape().layers == 3);
  add(qwen, "blk.4.attn_norm.weight");
  check_mentions(error_of(qwen), "has the tensor blk.4.attn_norm.weight");

  TinyModel gemma(tiny_family(kGemma4));
  for (const char* name : {"blk.2.attn_k.weight", "blk.3.attn_k_norm.weight", "a.conv1d.0.weight"})
    add(gemma, name);
  const std::vector<std::byte> with_keys = gemma.bytes();
  CHECK(unwrap(Model::view(with_keys)).tensor(Role::key, 2).bytes.empty());
  add(gemma, "blk.3.attn_k.bias");
  check_mentions(error_of(gemma), "has the tensor blk.3.attn_k.bias");
}

TEST_CASE("LFM2 and Qwen3.5 open with the names and keys that ollama gives them") {
  TinyModel lfm2(tiny_family(kLfm2));
  std::ranges::find(lfm2.tensors, "token_embd_norm.weight", &TinyTensor::name)->name =
      "output_norm.weight";
  const std::vector<std::byte> lfm2_file = lfm2.bytes();
  CHECK(unwrap(Model::view(lfm2_file)).vector(Role::output_norm).size() == 64);

  TinyModel qwen(tiny_family(kQwen35));
  qwen.tensor(Role::delta_decay_biases, 1).name = "blk.1.ssm_dt";
  qwen.tensors.push_back({"mtp.fc.weight", WeightType::f32, 8, 1, std::vector<float>(8)});
  qwen.metadata["qwen35.attention.head_count_kv"] = std::vector{2, 0, 2};
  qwen.metadata.insert({{"qwen35.image_token_id", 5U}, {"qwen35.rope.mrope_interleaved", true}});
  const std::vector<std::byte> qwen_file = qwen.bytes();
  CHECK(unwrap(Model::view(qwen_file)).vector(Role::delta_decay_biases, 1).size() == 4);
  check_mentions(error(kQwen35, "ssm.v_head_reordered", false), "this order of value heads");
}

TEST_CASE("Gemma 3 is the same model as Google and ollama publish it") {
  for (const size_t layers : {26, 34}) {
    CAPTURE(layers);
    Shape shape = kTinyShape;
    shape.layers = layers;
    shape.width = shape.feed_forward = 32;
    shape.norm_epsilon = 1e-6F;
    shape.rope = Rope{.base = 1e6, .scale = layers == 34 ? 8.0 : 1.0};
    shape.window = 32;
    shape.local_rope_base = 10000;
    for (size_t i = 0; i < layers; ++i) shape.traits[i].windowed = i % 6 < 5;
    TinyModel tiny({.architecture = &kGemma3, .shape = shape});
    const auto is_the_model = [&] {
      const std::vector<std::byte> file = tiny.bytes();
      const Result<Model> model = Model::view(file);
      REQUIRE_MESSAGE(model.ok(), model.status().message());
      return model->shape() == shape;
    };

    tiny.metadata.insert(
        {{"gemma3.mm.tokens_per_image", 256U}, {"gemma3.vision.block_count", 27U}});
    CHECK(is_the_model());
    tiny.metadata["gemma3.final_logit_softcapping"] = 30.0F;
    check_mentions(error_of(tiny), "a cap on logits");

    for (const char* key : {"attention.layer_norm_rms_epsilon", "rope.freq_base",
                            "rope.freq_base_swa", "rope.scaling.type", "rope.scaling.factor"}) {
      tiny.metadata.erase("gemma3."s + key);
    }
    tiny.metadata.insert(
        {{"gemma3.rope.global.freq_base", 1e6F}, {"gemma3.rope.local.freq_base", 1e4F}});
    CHECK(is_the_model());

    for (const char* key :
         {"rope.global.freq_base", "rope.local.freq_base", "final_logit_softcapping"})
      tiny.metadata.erase("gemma3."s + key);
    for (const char* name : {"v.blk.0.attn_q.bias", "mm.mm_soft_emb_norm.weight"})
      tiny.tensors.push_back({name, WeightType::f32, 8, 1, std::vector<float>(8)});
    CHECK(is_the_model());
  }
}

TEST_CASE("blocks of a later version are refused, and floats are read whatever it is") {
  TinyModel quantized({.type = WeightType::q8_0});
  quantized.metadata["general.quantization_version"] = 3U;
  check_mentions(error_of(quantized), "quantized in version 3");
  CHECK(error_with("general.quantization_version", 3U).empty());
}

TEST_CASE("each tensor must be there, with the shape that the sizes imply") {
  TinyModel tiny;
  SUBCASE("missing") {
    tiny.tensors.pop_back();
    check_mentions(error_of(tiny), "blk.1.ffn_down.weight is missing");
  }
  SUBCASE("transposed") {
    TinyTensor& key = tiny.tensor(Role::key, 1);
    std::swap(key.rows, key.columns);
    check_mentions(error_of(tiny),
                   "blk.1.attn_k.weight has shape [32, 64]; this model needs [64, 32]");
  }
  SUBCASE("an embedding for another vocabulary") {
    tiny.tensor(Role::embedding).rows = 300;
    check_mentions(error_of(tiny), "[64, 300]; this model needs [64, 301]");
  }
  SUBCASE("a norm in half precision") {
    tiny.tensor(Role::output_norm).type = WeightType::f16;
    check_mentions(error_of(tiny), "output_norm.weight has the type f16");
  }
}

TEST_CASE("damage to any byte of the header gives an error or a usable model") {
  std::vector<std::byte> file = minimal_model({.type = WeightType::q8_0}).bytes();
  const size_t header = header_bytes(file);
  size_t refused = 0;
  for (size_t i = 0; i < header; ++i) {
    for (const std::byte flip : {std::byte{0x01}, std::byte{0x20}, std::byte{0xff}}) {
      CAPTURE(i);
      file[i] ^= flip;
      const Result<Model> model = Model::view(file);
      if (model.ok()) CHECK(is_usable(*model, file));
      refused += model.ok() ? 0 : 1;
      file[i] ^= flip;
    }
  }
  CHECK(refused > header);
}

}  // namespace
}  // namespace shears
