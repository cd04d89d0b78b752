// Checkpoints that transformers saved, through our own converter.
#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "tests/support/against_naive.h"
#include "tools/support/convert/config.h"
#include "tools/support/convert/convert.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

void check_converted(const std::string& family, const fs::path& folder) {
  const TempFolder out;
  convert_folder(folder, out / "model.gguf", WeightType::f32);
  check_against_transformers(family, out / "model.gguf");
}

template <class Edit>
void check_with_config(const std::string& family, Edit edit) {
  const TempFolder folder;
  fs::copy(kFamilies / family, folder.path());
  nlohmann::json config = nlohmann::json::parse(read_file(folder / "config.json"));
  edit(config);
  write_file(folder / "config.json", config.dump());
  check_converted(family, folder.path());
}

TEST_CASE("each family's checkpoint gives the ids and the logits of transformers") {
  size_t families = 0;
  for (const fs::directory_entry& folder : fs::directory_iterator(kFamilies)) {
    if (!folder.is_directory()) continue;
    check_converted(folder.path().filename(), folder);
    ++families;
  }
  CHECK(families == 20);
}

TEST_CASE("an added token is stored with plain spaces, and one without a row is left out") {
  const TempFolder folder;
  fs::copy(kFamilies / "gemma3", folder.path());
  nlohmann::json tokenizer = nlohmann::json::parse(read_file(folder / "tokenizer.json"));
  tokenizer["added_tokens"].push_back({{"id", 329}, {"content", "<\u2581\u2581>"}});
  tokenizer["added_tokens"].push_back({{"id", 330}, {"content", "<pad>"}, {"special", true}});
  write_file(folder / "tokenizer.json", tokenizer.dump());
  write_file(folder / "tokenizer_config.json", R"({"pad_token": "<pad>"})");
  convert_folder(folder.path(), folder / "model.gguf", WeightType::f32);
  const std::string file = read_file(folder / "model.gguf");
  CHECK(file.find("<  >") != std::string::npos);
  CHECK(file.find("<pad>") == std::string::npos);
}

TEST_CASE("merges.txt may have blank lines, and spaces at the ends of lines") {
  const TempFolder folder;
  fs::copy(kFamilies / "opt", folder.path());
  std::string spaced;
  for (const char c : read_file(folder / "merges.txt"))
    spaced += c == '\n' ? " \r\n  \n" : std::string(1, c);
  write_file(folder / "merges.txt", spaced);
  check_converted("opt", folder.path());
}

TEST_CASE("configs mean the same as published models spell them") {
  check_with_config("llama3", [](nlohmann::json& config) {
    config["rope_scaling"] = config["rope_parameters"];
    config["rope_theta"] = config["rope_parameters"]["rope_theta"];
    config["rope_scaling"].erase("rope_theta");
    config.erase("rope_parameters");
  });
  check_with_config("qwen2", [](nlohmann::json& config) {
    config.erase("layer_types");
    config.update({{"sliding_window", 16}, {"max_window_layers", 1}});
    config.erase("use_sliding_window");
  });
  check_with_config("gemma3", [](nlohmann::json& config) {
    for (const char* field : {"rope_parameters", "layer_types", "tie_word_embeddings"})
      config.erase(field);
    config.update({{"rope_theta", 500}, {"rope_local_base_freq", 50}});
    config["rope_scaling"] = {{"rope_type", "linear"}, {"factor", 8}};
    config = {{"model_type", "gemma3"}, {"text_config", config}};
  });
  check_with_config("ministral3", [](nlohmann::json& config) {
    config.erase("tie_word_embeddings");
    config = {{"model_type", "mistral3"}, {"text_config", config}};
  });
  check_with_config("granite4", [](nlohmann::json& config) {
    config["layer_types"] = {"full_attention", "full_attention"};
  });
  check_with_config("lfm2", [](nlohmann::json& config) {
    config.update({{"block_ff_dim", config["intermediate_size"]},
                   {"full_attn_idxs", {1}},
                   {"tie_embedding", true},
                   {"rope_theta", 500}});
    for (const char* field :
         {"intermediate_size", "layer_types", "tie_word_embeddings", "rope_parameters"})
      config.erase(field);
  });
  check_with_config("qwen35", [](nlohmann::json& config) {
    config.erase("layer_types");
    config["full_attention_interval"] = 2;
    config = {{"model_type", "qwen3_5"}, {"text_config", config}};
  });
  check_with_config("gemma4", [](nlohmann::json& config) {
    config.erase("per_layer_config");
    config.update({{"global_head_dim", 32}, {"use_bidirectional_attention", "vision"}});
    config = {{"model_type", "gemma4"}, {"text_config", config}};
  });
  for (const char* type : {"longrope", "su"}) {
    check_with_config("phi4-mini", [&](nlohmann::json& config) {
      const nlohmann::json rope = config["rope_parameters"];
      config.erase("rope_parameters");
      config.update({{"rope_theta", 500}, {"partial_rotary_factor", 0.75}});
      config["rope_scaling"] = {{"type", type},
                                {"short_factor", rope["short_factor"]},
                                {"long_factor", rope["long_factor"]}};
    });
  }
}

TEST_CASE("a window that a config leaves out is that of transformers, and null is none") {
  const auto window_of = [](const std::string& fields) {
    const std::string sizes = R"({"num_hidden_layers": 32, "hidden_size": 64, "vocab_size": 9,
        "intermediate_size": 64, "num_attention_heads": 2, )";
    const Shape shape = read_config(JsonValue::parse(sizes + fields + "}", "config.json")).shape;
    return std::pair(shape.window.value_or(0), shape.windowed_layers());
  };
  using Window = std::pair<size_t, size_t>;
  CHECK(window_of(R"("model_type": "mistral")") == Window(4096, 32));
  CHECK(window_of(R"("model_type": "mistral", "sliding_window": null)") == Window(0, 0));
  CHECK(window_of(R"("model_type": "llama")") == Window(0, 0));
  CHECK(window_of(R"("model_type": "qwen2")") == Window(0, 0));
  CHECK(window_of(R"("model_type": "qwen3", "use_sliding_window": true)") == Window(4096, 4));
}

TEST_CASE("Phi's file keeps LongRoPE's long context for other readers") {
  const TempFolder out;
  convert_folder(kFamilies / "phi4-mini", out / "model.gguf", WeightType::f32);
  const Model ours = unwrap(Model::open((out / "model.gguf").c_str()));
  const Model theirs = unwrap(Model::open((kFamilies / "phi4-mini/llama-cpp.gguf").c_str()));
  CHECK(ours.shape() == theirs.shape());
  CHECK(ours.shape().trained_context == 96);
  CHECK(ours.shape().rope->long_rope == LongRope{1024, {1, 2, 4, 8, 16, 32}});
}

TEST_CASE("ignore_merges is kept, whatever the pre-tokenizer's name implies") {
  for (const char* family : {"llama3", "granite4", "phi4-mini", "ministral3"}) {
    CAPTURE(std::string(family));
    const TempFolder folder;
    fs::copy(kFamilies / family, folder.path());
    nlohmann::json tokenizer = nlohmann::json::parse(read_file(folder / "tokenizer.json"));
    const bool whole_words = !tokenizer["model"]["ignore_merges"].get<bool>();
    tokenizer["model"]["ignore_merges"] = whole_words;
    write_file(folder / "tokenizer.json", tokenizer.dump());
    convert_folder(folder.path(), folder / "model.gguf", WeightType::f32);
    const Model model = unwrap(Model::open((folder / "model.gguf").c_str()));
    CHECK(unwrap(Vocabulary::read(model.gguf())).pre_tokenizer().whole_words == whole_words);
  }
}

}  // namespace
}  // namespace shears
