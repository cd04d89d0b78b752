#include <doctest/doctest.h>

#include "tests/tools/support/convert/tiny_folder.h"
#include "tests/tools/support/hub/puller.h"
#include "tools/support/convert/convert.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

void publish(MockHub& hub, const TinyFolder& folder) {
  std::map<std::string, std::string> files = {{"README.md", "unwanted"},
                                              {"pytorch_model.bin", "unwanted"},
                                              {"unwanted.safetensors", "unwanted"}};
  for (const fs::path& file : Puller::files_under(folder.path())) {
    files[file.filename()] = read_file(file);
  }
  hub.publish(files);
}

std::string converted(const TinyFolder& folder, WeightType type = WeightType::q8_0,
                      const std::string& name = "name") {
  const TempFolder scratch;
  convert_folder(folder.path(), scratch / "model.gguf", type, name);
  return read_file(scratch / "model.gguf");
}

TEST_CASE_FIXTURE(Puller, "safetensors weights are converted, and only the result is kept") {
  size_t shards = 1;
  SUBCASE("one file") {}
  SUBCASE("shards") { shards = 3; }
  const TinyFolder folder(TinyModel(), shards);
  publish(hub, folder);
  model = converted(folder);
  const Outcome outcome = pull({MockHub::kName});
  check_pulled(outcome);
  CHECK(path_from(outcome) == cache / "v1/hub/owner/name/q8_0.gguf");
  CHECK(hub.requests("/resolve/").size() == files_under(folder.path()).size());

  const fs::path other = path_from(pull({MockHub::kName, "--type", "Q4_0"}));
  CHECK((read_file(other) == converted(folder, WeightType::q4_0)));
  CHECK(files_under(cache).size() == 2);
  CHECK(path_from(pull({"owner/name:Q4_0"})) == other);
  CHECK(path_from(pull({"-hf", MockHub::kName})) == path_from(outcome));
}

TEST_CASE_FIXTURE(Puller, "small files are checked too, and whole ones are not fetched again") {
  const TinyFolder folder;
  publish(hub, folder);
  model = converted(folder);
  hub.inject("/tokenizer.json", {Fault::Body::corrupt});
  hub.inject("/cdn/", {.status = 403});
  check_refused(pull({MockHub::kName}), "tokenizer.json is damaged");
  check_pulled(pull({MockHub::kName}));
  CHECK(hub.requests("/tokenizer.json").size() == 2);
}

TEST_CASE_FIXTURE(Puller, "an unsupported model is refused before its weights are fetched") {
  const TinyFolder folder;
  SUBCASE("its config") { folder.patch("config.json", R"({"model_type": "unheard-of"})"); }
  SUBCASE("its tokenizer") {
    folder.patch("tokenizer.json", R"({"model": {"type": "unheard-of"}})");
  }
  publish(hub, folder);
  check_refused(pull({MockHub::kName}), "unheard-of");
  CHECK(hub.requests("/cdn/").empty());
  CHECK(files_under(cache).empty());
}

TEST_CASE_FIXTURE(Puller, "a shard index cannot name a file outside the repository") {
  const TinyFolder folder(TinyModel(), 2);
  folder.patch("model.safetensors.index.json", R"({"weight_map": {"x": "../x.safetensors"}})");
  publish(hub, folder);
  check_refused(pull({MockHub::kName}), "the hub lists no such file");
  CHECK(hub.requests("/cdn/").empty());
}

TEST_CASE_FIXTURE(Puller, "weights that do not convert leave no model") {
  const TinyFolder folder;
  fs::resize_file(folder / "model.safetensors", file_size(folder / "model.safetensors") - 1);
  publish(hub, folder);
  check_refused(pull({MockHub::kName}), "model.safetensors");
}

TEST_CASE_FIXTURE(Puller, "a folder is converted once, and again when its files change") {
  const TinyFolder folder;
  model = converted(folder, WeightType::q8_0, folder.path().filename());
  const Outcome first = pull({folder.path()});
  check_pulled(first);
  const auto written = last_write_time(path_from(first));

  write_file(folder / "notes.txt", "no part of the model");
  fs::create_directory_symlink(folder.path(), home / "link");
  CHECK(pull({"link/"}).out == first.out);
  CHECK((last_write_time(path_from(first)) == written));

  const TinyFolder retrained(TinyModel({.seed = 2}));
  write_file(folder / "model.safetensors", read_file(retrained / "model.safetensors"));
  model = converted(retrained, WeightType::q8_0, folder.path().filename());
  check_pulled(pull({folder.path()}));
  CHECK(hub.requests().empty());
}

TEST_CASE_FIXTURE(Puller, "a folder without a model says so, and leaves nothing in the cache") {
  fs::create_directory(home / "empty");
  check_refused(pull({"empty"}), "no model in this folder");
  CHECK(files_under(cache).empty());
}

}  // namespace
}  // namespace shears
