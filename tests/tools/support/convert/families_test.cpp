// Checkpoints that transformers saved, through our own converter.
#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "tests/support/against_naive.h"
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
  CHECK(families == 11);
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
}

}  // namespace
}  // namespace shears
