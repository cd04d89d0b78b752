#include <doctest/doctest.h>

#include "tests/tools/support/hub/puller.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

TEST_CASE_FIXTURE(Puller, "any part of a split model brings them all") {
  const auto parts = split_in_two(TinyModel(), TinyModel());
  hub.publish({{"q/m-00001-of-00002.gguf", parts[0]}, {"q/m-00002-of-00002.gguf", parts[1]}});
  hub.publish_mid_pull({{"q/m-00001-of-00002.gguf", model}, {"q/m-00002-of-00002.gguf", model}});
  const fs::path first = path_from(pull({"owner/name:q/m-00002-of-00002.gguf"}));
  CHECK((read_file(first) == parts[0]));
  CHECK((read_file(first.parent_path() / "m-00002-of-00002.gguf") == parts[1]));
  check_mentions(pull({first, "-o", "copy.gguf"}).err, "this model is split");
  CHECK_FALSE(fs::exists(home / "copy.gguf"));
}

TEST_CASE_FIXTURE(Puller, "a mistyped path is not looked up on the hub") {
  fs::create_directory(home / "owner");
  for (const std::string path : {"model.gguf", "models/a.gguf", "./a", "owner/name", "a/b/c"}) {
    check_refused(pull({path}), path + ": no such file or folder");
  }
  environment["SHEARS_MODEL"] = "gone.gguf";
  check_refused(pull({}), "gone.gguf (from SHEARS_MODEL): no such file");
  CHECK(hub.requests().empty());
  check_pulled(pull({"hf.co/owner/name:m.gguf"}));
}

TEST_CASE_FIXTURE(Puller, "the name given comes first, then SHEARS_MODEL, then the default") {
  check_refused(pull({}), "cannot pull HuggingFaceTB/SmolLM2-360M-Instruct");
  write_file(cache / "v1/hub/HuggingFaceTB/SmolLM2-360M-Instruct/q8_0.gguf", "default");
  write_file(home / "a.gguf", "a");
  write_file(home / "b.gguf", "b");
  CHECK(read_file(path_from(pull({}))) == "default");
  environment["SHEARS_MODEL"] = "a.gguf";
  CHECK(path_from(pull({})) == "a.gguf");
  CHECK(path_from(pull({"-m", "b.gguf"})) == "b.gguf");
}

TEST_CASE_FIXTURE(Puller, "without SHEARS_CACHE the cache is in XDG_CACHE_HOME, then HOME") {
  const fs::path entry = "shears/v1/hub/owner/name/files/m.gguf";
  environment["SHEARS_CACHE"] = "";
  environment["XDG_CACHE_HOME"] = home / "xdg";
  environment["HOME"] = home.path();
  CHECK(path_from(pull()) == home / "xdg" / entry);
  environment["XDG_CACHE_HOME"] = "relative";
  CHECK(path_from(pull()) == home / ".cache" / entry);
  environment["HOME"] = std::nullopt;
  check_refused(pull(), "set SHEARS_CACHE or HOME");
  write_file(home / "a.gguf", "a");
  CHECK(path_from(pull({"a.gguf"})) == "a.gguf");
}

TEST_CASE_FIXTURE(Puller, "flags that contradict each other are wrong usage") {
  write_file(home / "a.gguf", "a");
  CHECK(pull({kGguf, "-m", kGguf}).status == 2);
  CHECK(pull({kGguf, "--type", "f16"}).status == 2);
  CHECK(pull({"a.gguf", "--type", "f16"}).status == 2);
  CHECK(pull({MockHub::kName, "--type", "q3"}).status == 2);
  CHECK(pull({"owner/name:Q4_K_M", "--type", "f16"}).status == 2);
  check_mentions(pull({"-hf", kGguf, "-m", kGguf}).err, "name the model once");
  check_mentions(pull({"-hff", "m.gguf"}).err, "name the repository too");
  check_mentions(pull({"-hf", "name"}).err, "is neither owner/name[:TAG] nor");
  CHECK(hub.requests().empty());
}

TEST_CASE_FIXTURE(Puller, "-o makes a whole copy or none") {
  check_refused(pull({kGguf, "-o", "absent/copy.gguf"}), "cannot write");
  CHECK(hub.requests().empty());
  CHECK(path_from(pull({kGguf, "-o", "out.gguf"})) == "out.gguf");
  CHECK((read_file(home / "out.gguf") == model));

  write_file(home / "out.gguf", "older");
  Invocation cramped = invocation({kGguf, "-o", "out.gguf"});
  cramped.limits[RLIMIT_FSIZE] = 5000;
  CHECK(run_program(cramped).status == 1);
  CHECK(read_file(home / "out.gguf") == "older");
  CHECK(files_under(home.path()).size() == 2);
}

TEST_CASE_FIXTURE(Puller, "a repository of GGUF files lists them") {
  hub.publish({{"../out.gguf", "1"},
               {"README.md", "2"},
               {"a.gguf", "3"},
               {"c-00001-of-00002.gguf", "4"},
               {"c-00002-of-00002.gguf", "5"},
               {"mmproj-Q4_K_M.gguf", "6"},
               {"q4/b.gguf", model}});
  const std::string choices =
      "Choose one:\n  owner/name:a.gguf  (1 B)\n  owner/name:c-00001-of-00002.gguf  (2 B)\n"
      "  owner/name:q4/b.gguf  (97.7 KiB)\n";
  for (const char* name : {"owner/name", "owner/name:Q4_K_M", "owner/name:README.md"}) {
    check_refused(pull({name}), choices);
  }
  check_pulled(pull({"owner/name:q4/b.gguf"}));
}

TEST_CASE_FIXTURE(Puller, "every way to name a file leads to one download, and then needs no hub") {
  hub.publish({{"m-Q4_K_M.gguf", model}, {"m-Q8_0.gguf", runnable_file(2)}});
  const fs::path path = path_from(pull({"owner/name:q4_k_m"}));
  CHECK(path == cache / "v1/hub/owner/name/files/m-Q4_K_M.gguf");
  CHECK(path_from(pull({MockHub::kName})) == path);
  CHECK(hub.requests("/cdn/").size() == 1);

  const size_t requests = hub.requests().size();
  fs::create_directories(home / "owner/name");
  for (const std::vector<std::string>& arguments : std::vector<std::vector<std::string>>{
           {"hf.co/owner/name"},
           {"-hf", "owner/name"},
           {"-hfr", "owner/name:Q4_K_M"},
           {"--hf-file", "m-Q4_K_M.gguf", "--hf-repo", "owner/name:Q8_0"},
           {"-mu", hub.endpoint() + "/owner/name/resolve/main/m-Q4_K_M.gguf?download=true"}}) {
    CHECK(path_from(pull(arguments)) == path);
  }
  CHECK(hub.requests().size() == requests);
  CHECK(shears({"run", "-hf", "owner/name", "-p", "the", "-n", "1", "-t", "1"}).status == 0);
}

TEST_CASE_FIXTURE(Puller, "a cached file stands in for a better one only while the hub is away") {
  hub.publish({{"m-Q4_K_M.gguf", model}, {"m-Q8_0.gguf", runnable_file(2)}});
  const fs::path other = path_from(pull({"owner/name:Q8_0"}));
  environment["HF_HUB_OFFLINE"] = "1";
  const Outcome offline = pull({"-hf", MockHub::kName});
  CHECK(path_from(offline) == other);
  check_mentions(offline.err, "so Shears uses owner/name:m-Q8_0.gguf");
  check_mentions(pull({"owner/name:Q4_K_M"}).err, "HF_HUB_OFFLINE forbids");
  environment["HF_HUB_OFFLINE"] = std::nullopt;
  CHECK((read_file(path_from(pull({"-hf", MockHub::kName, "-hft", "hf_made_up"}))) == model));
  CHECK(hub.requests("/revision/").back().authorization == "Bearer hf_made_up");
}

TEST_CASE_FIXTURE(Puller, "each revision is fetched and kept by itself") {
  const std::string commit = hub.publish({{"m.gguf", runnable_file(2)}}, "refs/pr/1");
  const fs::path path = path_from(pull({"hf://owner/name@refs/pr/1/m.gguf"}));
  CHECK(path == cache / "v1/hub/owner/name@refs%2Fpr%2F1/files/m.gguf");
  CHECK((read_file(path) == runnable_file(2)));
  CHECK((read_file(path_from(pull({"owner/name@" + commit}))) == runnable_file(2)));
  CHECK((read_file(path_from(pull())) == model));
  check_mentions(pull({"owner/name@v9"}).err,
                 "owner/name@v9: HTTP status 404\nThe repository has no");
}

TEST_CASE_FIXTURE(Puller, "an address that is not of a model on the hub is not fetched") {
  const MockHub other;
  check_refused(pull({other.endpoint() + "/owner/name/resolve/main/m.gguf"}),
                "is not the address of a model");
  CHECK(other.requests().empty());
  CHECK(hub.requests().empty());
}

TEST_CASE_FIXTURE(Puller, "a repository that cannot serve is explained before any download") {
  hub.publish({{"config.json", "{}"}, {"pytorch_model.bin", "1"}});
  check_refused(pull({MockHub::kName}), "only in a PyTorch pickle");
  check_refused(pull(), "has no GGUF file");
  hub.publish({{"README.md", "1"}});
  check_refused(pull({MockHub::kName}), "has no model.safetensors");
  hub.publish({{"config.json", "{}"}, {"model.safetensors", "1"}});
  check_refused(pull({MockHub::kName}), "has no tokenizer.json");
  CHECK(hub.requests("/resolve/").empty());
}

}  // namespace
}  // namespace shears
