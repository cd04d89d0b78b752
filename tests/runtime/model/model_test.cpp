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
    const Result<Tensor> tensor = model.gguf().tensor(GgufName(place));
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
      if (tensor.name == "rope_freqs.weight") continue;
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
  check_mentions(error_with("llama.attention.key_length", 512U), "head size is 512");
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
  check_mentions(error_with("llama.rope.scaling.type", "yarn"s), "'yarn'; Shears has linear");
  check_mentions(error_with("llama.rope.scale_linear", -4.0F), "scaling factor is -4");
  check_mentions(error_with("llama.final_logit_softcapping", 30.0F), "a cap on logits");
  check_mentions(error_with("llama.norms_after", true), "norms after a branch");
  check_mentions(error_with("llama.attention.rope_pattern", std::vector{true}), "each of 2 layers");
  check_mentions(error_with("llama.rope.dimension_count", 8U), "partial RoPE");
  check_mentions(error_with("llama.attention.value_length", 32U), "value_length is 32");
  check_mentions(error_with("llama.expert_count", 8U), "experts");
  check_mentions(error_with("llama.attention.sliding_window", 65'536U), "sliding window is 65536");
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
