#include <doctest/doctest.h>

#include "tests/tools/support/convert/tiny_folder.h"
#include "tests/tools/support/hub/puller.h"
#include "tools/support/files/digest.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

using Contents = std::map<std::string, std::string>;

Contents contents_of(const fs::path& folder) {
  Contents contents;
  for (const fs::path& file : Puller::files_under(folder)) {
    contents[file.lexically_relative(folder)] = read_file(file);
  }
  return contents;
}

// Lays `files` out as huggingface_hub does, and returns their snapshot.
fs::path store_as_theirs(const fs::path& cache, const Contents& files,
                         const std::string& commit = std::string(40, 'a'),
                         const std::string& branch = "main") {
  const fs::path repository = cache / "models--owner--name";
  fs::path snapshot = repository / "snapshots" / commit;
  write_file(repository / "refs" / branch, commit);
  fs::create_directories(snapshot);
  for (const auto& [name, bytes] : files) {
    const bool large = name.ends_with(".gguf") || name.ends_with(".safetensors");
    const std::string hash = hash_of_bytes(bytes, large ? HashKind::sha256 : HashKind::git_blob);
    write_file(repository / "blobs" / hash, bytes);
    fs::create_symlink("../../blobs/" + hash, snapshot / name);
  }
  return snapshot;
}

TEST_CASE_FIXTURE(Puller, "a GGUF file in Hugging Face's cache is used where it is") {
  const fs::path snapshot =
      store_as_theirs(home / "theirs", {{"m-Q4_K_M.gguf", model}, {"bad.gguf", "<html>"}});
  const std::string commit(40, 'b');
  const fs::path older = store_as_theirs(home / "theirs", {{"m.gguf", model}}, commit, "refs/pr/1");
  CHECK(path_from(pull({"owner/name:m-Q4_K_M.gguf"})) == snapshot / "m-Q4_K_M.gguf");
  CHECK(path_from(pull({"-hf", MockHub::kName})) == snapshot / "m-Q4_K_M.gguf");
  CHECK(path_from(pull({"owner/name@refs/pr/1:m.gguf"})) == older / "m.gguf");
  CHECK(path_from(pull({"owner/name@" + commit + ":m.gguf"})) == older / "m.gguf");
  check_refused(pull({"owner/name:bad.gguf"}), "this is an HTML or XML page");
  check_refused(shears({"rm", MockHub::kName}), "Shears never changes that cache");
  CHECK(hub.requests().empty());
  CHECK_FALSE(fs::exists(cache));
}

TEST_CASE_FIXTURE(Puller, "Hugging Face's cache is found as its own library finds it") {
  struct Place {
    const char* variable;
    std::string value;
    const char* folder;
  };
  for (const char* variable :
       {"XDG_CACHE_HOME", "HF_HOME", "HUGGINGFACE_HUB_CACHE", "HF_HUB_CACHE"}) {
    environment[variable] = std::nullopt;
  }
  for (const Place& place :
       {Place{"HOME", home.path(), ".cache/huggingface/hub"},
        Place{"XDG_CACHE_HOME", home / "a", "a/huggingface/hub"}, Place{"HF_HOME", "~/b", "b/hub"},
        Place{"HUGGINGFACE_HUB_CACHE", home / "c/", "c"}, Place{"HF_HUB_CACHE", home / "d", "d"}}) {
    environment[place.variable] = place.value;
    const fs::path snapshot = store_as_theirs(home / place.folder, {{"m.gguf", model}});
    CHECK(path_from(pull()) == snapshot / "m.gguf");
  }
}

TEST_CASE_FIXTURE(Puller, "a file that only an older snapshot has is linked, until it is deleted") {
  store_as_theirs(home / "theirs", {{"m.gguf", model}});
  store_as_theirs(home / "theirs", {}, std::string(40, 'b'));
  const Outcome linked = pull();
  check_pulled(linked);
  CHECK(fs::is_symlink(path_from(linked)));
  CHECK(hub.requests("/resolve/").empty());

  fs::remove(fs::canonical(path_from(linked)));
  const Contents before = contents_of(home / "theirs");
  check_pulled(pull());
  CHECK((contents_of(home / "theirs") == before));
}

TEST_CASE_FIXTURE(Puller, "of a checkpoint, only what Hugging Face's cache lacks is downloaded") {
  const TinyFolder folder(TinyModel(), 2);
  Contents files = contents_of(folder.path());
  hub.publish(files);
  model = read_file(path_from(pull({MockHub::kName})));
  fs::remove_all(cache);
  const size_t requests = hub.requests("/resolve/").size();

  size_t missing = 0;
  const auto store = [&] { return store_as_theirs(home / "theirs", files); };
  SUBCASE("it has all") { store(); }
  SUBCASE("it lacks the file with the chat template") {
    missing = files.erase("tokenizer_config.json") + files.erase("chat_template.jinja");
    REQUIRE(missing > 0);
    store();
  }
  SUBCASE("a file there is damaged") {
    write_file(store() / "tokenizer.json", std::string(files["tokenizer.json"].size(), ' '));
    missing = 1;
  }
  SUBCASE("it has no links") {
    const fs::path snapshot = store_as_theirs(home / "theirs", {});
    for (const auto& file : files) write_file(snapshot / file.first, file.second);
  }
  SUBCASE("the hub is out of reach") {
    store();
    environment["HF_HUB_OFFLINE"] = "1";
  }
  SUBCASE("the model is gated, and its hashes are hidden") {
    store();
    hub.inject("/tree/", {.status = 200, .text = R"([
        {"type":"file", "path":"config.json", "size":1, "oid":"*"},
        {"type":"file", "path":"tokenizer.json", "size":1, "oid":"*"},
        {"type":"file", "path":"model.safetensors", "size":1, "oid":"*"}])"});
    hub.inject("/resolve/", {.status = 401});
    missing = 1;
  }
  const Contents before = contents_of(home / "theirs");
  check_pulled(pull({MockHub::kName}));
  CHECK(hub.requests("/resolve/").size() == requests + missing);
  CHECK((contents_of(home / "theirs") == before));
}

TEST_CASE_FIXTURE(Puller, "a link from an unfinished pull is never written through") {
  const TinyFolder folder;
  hub.publish(contents_of(folder.path()));
  const fs::path snapshot =
      store_as_theirs(home / "theirs", {{"config.json", read_file(folder / "config.json")}});
  hub.inject("/cdn/", {.status = 404});
  check_refused(pull({MockHub::kName}), "404");
  write_file(snapshot / "config.json", "{");
  CHECK(pull({MockHub::kName}).status == 0);
  CHECK(read_file(snapshot / "config.json") == "{");
}

}  // namespace
}  // namespace shears
