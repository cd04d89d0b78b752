#include <doctest/doctest.h>

#include "tests/tools/support/hub/puller.h"
#include "tools/support/hub/pull.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

TEST_CASE("hub names are read, with or without the site") {
  for (const char* text : {"a/b-1.7B", "hf.co/a/b-1.7B", "https://huggingface.co/a/b-1.7B"}) {
    CHECK(parse_hub_name(text).value_or(HubName{}).text() == "a/b-1.7B");
  }
  CHECK(parse_hub_name("a/b.gguf:q4/c.gguf").value_or(HubName{}).file == "q4/c.gguf");
  CHECK(parse_hub_name("hf.co/a/b.gguf"));
}

TEST_CASE("a name that could leave the cache or change a URL is no hub name") {
  for (const char* text : {"a", "a/", "/a", "a/b/c", "../b", "a/..", "a/b:", "a/b:/c.gguf", "a/b?c",
                           "a/b:../c.gguf", "a/b:c//d.gguf", "a/b:%2e%2e/c.gguf", "a/b\n", "~/b"}) {
    CHECK_MESSAGE(!parse_hub_name(text), text);
  }
}

TEST_CASE_FIXTURE(Puller, "any part of a split model brings them all") {
  hub.publish({{"q/m-00001-of-00002.gguf", "first"}, {"q/m-00002-of-00002.gguf", "second"}});
  const fs::path first = path_from(pull({"owner/name:q/m-00002-of-00002.gguf"}));
  CHECK(read_file(first) == "first");
  CHECK(read_file(first.parent_path() / "m-00002-of-00002.gguf") == "second");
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
  hub.publish({{"../out.gguf", "1"}, {"README.md", "2"}, {"a.gguf", "3"}, {"q4/b.gguf", model}});
  const std::string choices =
      "Choose one:\n  owner/name:a.gguf  (1 B)\n  owner/name:q4/b.gguf  (97.7 KiB)\n";
  for (const char* name : {"owner/name", "owner/name:Q4_K_M", "owner/name:README.md"}) {
    check_refused(pull({name}), choices);
  }
  check_pulled(pull({"owner/name:q4/b.gguf"}));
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
