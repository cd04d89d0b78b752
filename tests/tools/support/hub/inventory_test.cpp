#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "tests/tools/support/convert/tiny_folder.h"
#include "tests/tools/support/hub/puller.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

// A cache with each kind of entry that release 0.1 wrote for the hub, and one of a revision.
struct FilledCache : Puller {
  FilledCache() {
    for (const char* entry :
         {"a/b/q8_0.gguf", "a/b/q4_0.gguf", "a/b/files/m-Q4_0.gguf",
          "a/b/files/q/m-Q6_K-00001-of-00002.gguf", "a/b/files/q/m-Q6_K-00002-of-00002.gguf",
          "a/b@refs%2Fpr%2F1/f16.gguf", "a/bc/files/m-00002-of-00002.gguf"}) {
      write_file(cache / "v1/hub" / entry, "12345");
    }
    write_file(cache / "v1/profiles/0.profile", "");
    environment["HF_HUB_OFFLINE"] = "1";
  }

  std::string removed(const std::string& name) const {
    const Outcome outcome = shears({"rm", name});
    INFO(outcome.err);
    CHECK(outcome.status == 0);
    return outcome.out;
  }

  void check_kept(const std::string& name, const std::string& message) const {
    const size_t before = files_under(home.path()).size();
    const Outcome outcome = shears({"rm", name});
    CHECK(outcome.status == 1);
    check_mentions(outcome.err, message);
    CHECK(files_under(home.path()).size() == before);
  }
};

TEST_CASE_FIXTURE(Puller, "an empty cache is listed without being made") {
  const Outcome outcome = shears({"list"});
  CHECK(outcome.status == 0);
  CHECK(outcome.out.empty());
  CHECK(shears({"list", "--json"}).out == "[]\n");
  check_refused(shears({"rm", kGguf}), "is not in the cache");
  CHECK(shears({"rm"}).status == 2);
  CHECK_FALSE(fs::exists(cache));
}

TEST_CASE_FIXTURE(FilledCache, "list shows each model once, by a name that -m takes") {
  write_file(cache / "v1/work/0/1/m.gguf", "123");
  write_file(cache / "v1/hub/a/b/notes.txt", "");
  write_file(cache / "v1/hub/a/b/files/\x1b[2J.gguf", "");
  const Outcome outcome = shears({"list"});
  CHECK(outcome.out ==
        "       5 B  a/b:q4_0\n"
        "       5 B  a/b:q8_0\n"
        "       5 B  a/b:m-Q4_0.gguf\n"
        "      10 B  a/b:q/m-Q6_K-00001-of-00002.gguf\n"
        "       5 B  a/b@refs/pr/1:f16\n"
        "       5 B  a/bc:m-00001-of-00002.gguf  (incomplete)\n");
  check_mentions(outcome.err, "unfinished downloads hold 3 B");

  fs::remove(cache / "v1/hub/a/b/files/m-Q4_0.gguf");
  const auto models = nlohmann::json::parse(shears({"list", "--json"}).out);
  REQUIRE(models.size() == 5);
  CHECK(models[2]["bytes"] == 10);
  CHECK(models[2]["source"] == "published");
  CHECK(models[3]["revision"] == "refs/pr/1");
  CHECK(models[4]["whole"] == false);
  for (size_t i = 0; i < 4; ++i) {
    CHECK(path_from(pull({models[i]["name"].get<std::string>()})) ==
          models[i]["path"].get<std::string>());
  }
}

TEST_CASE_FIXTURE(FilledCache, "rm removes what the name means, and the folders that it empties") {
  check_kept("a/b:Q5_K_M", "It has these models of that repository:\n  a/b:q4_0\n");
  CHECK(shears({"rm", "a/b:q4_0", "--dry-run"}).out == "would remove a/b:q4_0 (5 B)\n");
  CHECK(removed("a/b:q4_0") == "removed a/b:q4_0 (5 B)\n");
  CHECK(removed("hf.co/a/b:Q6_K") == "removed a/b:q/m-Q6_K-00001-of-00002.gguf (10 B)\n");
  CHECK_FALSE(fs::exists(cache / "v1/hub/a/b/files/q"));
  write_file(cache / "v1/hub/a/b/tags/latest", "m-Q4_0.gguf\n");
  CHECK(removed("a/b") == "removed a/b:q8_0 (5 B)\nremoved a/b:m-Q4_0.gguf (5 B)\n");
  removed("a/bc:m-00002-of-00002.gguf");
  removed("cache/v1/hub/a/b@refs%2Fpr%2F1/f16.gguf");
  CHECK_FALSE(fs::exists(cache / "v1/hub"));
  CHECK(fs::exists(cache / "v1/profiles/0.profile"));
}

TEST_CASE_FIXTURE(FilledCache, "rm of a folder removes its conversion, and leaves the folder") {
  const TinyFolder folder;
  const size_t files = files_under(folder.path()).size();
  const fs::path path = path_from(pull({folder.path()}));
  check_mentions(shears({"list"}).out,
                 path.string() + "  (from the folder " + folder.path().filename().string());
  check_mentions(removed(folder.path()), path);
  CHECK_FALSE(fs::exists(cache / "v1/folders"));
  check_kept(folder.path(), "is not in the cache");
  CHECK(files_under(folder.path()).size() == files);
}

TEST_CASE_FIXTURE(FilledCache, "rm touches nothing outside the cache") {
  const fs::path outside = home / "outside/name/files/m.gguf";
  write_file(outside, "kept");
  write_file(home / "outside/name/tags/latest", "kept");
  for (const std::string& name :
       {outside.string(), std::string("outside"), cache.string(), std::string(".."),
        std::string("a/b:../../../../../../outside/name/files/m.gguf"),
        std::string("cache/v1/hub/../../../outside/name/files/m.gguf")}) {
    check_kept(name, "is not in the cache");
  }

  fs::create_directory_symlink(home / "outside", cache / "v1/hub/owner");
  check_mentions(shears({"list"}).out, kGguf);
  check_kept(MockHub::kName, "a link leads out of the cache");

  const fs::path inside = cache / "v1/hub/a/b";
  fs::create_symlink(outside, inside / "files/link.gguf");
  fs::create_symlink(home / "gone", inside / "f16.gguf");
  fs::create_directory_symlink(outside.parent_path(), inside / "files/folder");
  fs::create_directory_symlink(home / "outside/name/tags", inside / "tags");
  check_kept(outside, "a link leads out of the cache");
  check_mentions(removed("a/b"), "removed a/b:link.gguf (0 B)");
  CHECK_FALSE(fs::is_symlink(inside / "f16.gguf"));
  CHECK(files_under(home / "outside").size() == 2);
}

TEST_CASE_FIXTURE(FilledCache, "the cache itself may be behind a link") {
  fs::create_directory_symlink(cache, home / "link");
  environment["SHEARS_CACHE"] = home / "link";
  removed("a/bc");
  CHECK_FALSE(fs::exists(cache / "v1/hub/a/bc"));
}

}  // namespace
}  // namespace shears
