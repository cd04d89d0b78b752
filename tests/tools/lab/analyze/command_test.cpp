// shears analyze, as a user runs it.
#include <csignal>
#include <numeric>
#include <thread>

#include "tests/tools/cli/tiny_program.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

size_t files_in(const fs::path& folder) {
  return static_cast<size_t>(std::distance(fs::directory_iterator(folder), {}));
}

TEST_CASE("analyze reports on the tokens, the cache and the maps that the flags name") {
  const TinyProgram tiny;
  const auto json =
      tiny.json({"analyze", "-f", "-", "--tokens", "160", "-c", "48", "--policy", "window",
                 "--keep", "6", "--layer", "0", "--head", "3,1", "--positions", "99,0"},
                text_of(900));
  CHECK(json["tokens"] == 160);
  CHECK(json["policy"] == "window");
  CHECK(json["layers"].size() == 2);

  std::vector<size_t> holders(160, 4);
  std::fill(&holders[6], &holders[160 - 42], 0);
  CHECK(json["holders"] == holders);

  std::vector<std::array<int, 3>> places;
  for (const auto& map : json["maps"])
    places.push_back({map["layer"], map["head"], map["position"]});
  CHECK(places == std::vector<std::array<int, 3>>{{0, 1, 0}, {0, 1, 99}, {0, 3, 0}, {0, 3, 99}});
  CHECK(json["maps"][0]["pivotal"].empty());
  CHECK(json["maps"][1]["pivotal_attention"] > 0.5);

  CHECK(json["errors"][1]["budget"] == 48);
  CHECK(json["errors"][1]["kept_share"] == 0.3);
  for (const auto& error : json["errors"]) CHECK(error["oracle"] < error["policy"]);
}

TEST_CASE("a size chooses the budget to study, and does not limit those beside it") {
  const TinyProgram tiny;
  const std::string bytes = tiny.json({"plan", "-c", "64"})["kv_bytes"].dump();
  const auto json = tiny.json(
      {"analyze", "-f", "-", "--kv-memory", bytes, "-ctk", "q8", "-ctv", "q8"}, text_of(2000));
  CHECK(json["budget"] == 64);
  CHECK(json["errors"].back()["budget"] == 192);
}

TEST_CASE("under a profile, every slot of the budget holds a token at the end") {
  const TinyProgram tiny;
  write_file(tiny.folder / "text.txt", text_of(2000));
  REQUIRE(tiny.run({"calibrate", "-f", "text.txt", "-o", "tiny.profile"}).status == 0);
  const auto json = tiny.json({"analyze", "-f", "text.txt", "--tokens", "128", "-c", "112", "-ctk",
                               "q8", "--profile", "tiny.profile"});
  const std::vector<size_t> holders = json["holders"];
  CHECK(json["budget"] == 112);
  CHECK(std::reduce(holders.begin(), holders.end()) == 112 * 4);
}

TEST_CASE("the page holds the same plots as the folder, and the text") {
  const TinyProgram tiny;
  write_file(tiny.folder / "text.txt", "é<" + text_of(2000));
  const Outcome outcome =
      tiny.run({"analyze", "-f", "text.txt", "-c", "32", "-o", "page.html", "--plots", "a/b"});
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  check_mentions(outcome.out, "of the 256 tokens");  // The trained context.

  const std::string page = read_file(tiny.folder / "page.html");
  check_mentions(page, R"(title="token 0, in 4 of 4 heads">é</span>)");
  check_mentions(page, R"(title="token 2, in 4 of 4 heads">&lt;</span>)");
  CHECK(files_in(tiny.folder / "a/b") == 3);
  for (const char* name : {"attention.svg", "persistence.svg", "error.svg"}) {
    const std::string svg = read_file(tiny.folder / "a/b" / name);
    CHECK(svg.starts_with("<svg xmlns="));
    check_mentions(page, svg);
  }
}

TEST_CASE("analyze refuses what it cannot measure or write, and leaves no file") {
  const TinyProgram tiny;
  write_file(tiny.folder / "text.txt", "abcdefgh");
  const auto refuses = [&](Words flags, int status, const std::string& message) {
    flags.insert(flags.begin(), {"analyze", "-f", "text.txt"});
    tiny.check_refuses(flags, status, message);
  };
  tiny.check_refuses({"analyze"}, 2, "-f FILE");
  refuses({"--policy", "none"}, 2, "evicts nothing");
  refuses({"--memory", "1G"}, 2, "use --kv-memory");
  refuses({"--positions", "1,,2"}, 2, "--positions");
  refuses({"-o", "./text.txt"}, 2, "would replace the text");
  refuses({"-o", "tiny.gguf"}, 1, "is not replaced");
  refuses({"--tokens", "9"}, 1, "gives 8 tokens");
  refuses({"--tokens", "257"}, 1, "at most 256");
  refuses({"--layer", "2"}, 1, "layers are 0 to 1");
  refuses({"--head", "0,4"}, 1, "heads are 0 to 3");
  refuses({"--positions", "8", "-o", "page.html"}, 1, "positions are 0 to 7");
  refuses({"-o", "missing/page.html"}, 1, "cannot write");
  refuses({"--plots", "text.txt"}, 1, "cannot make text.txt");
  CHECK(files_in(tiny.folder.path()) == 2);
}

TEST_CASE("a model whose numbers are not finite gives an error, not a report") {
  TinyModel model;
  model.tensor(Role::key, 1).at(0, 0) = NAN;
  const TinyProgram tiny(model);
  write_file(tiny.folder / "text.txt", text_of(300));
  tiny.check_refuses({"analyze", "-f", "text.txt"}, 1, "NaN");
}

TEST_CASE("Ctrl-C leaves an older page as it was") {
  Shape shape = kTinyShape;
  shape.trained_context = 1 << 15;
  const TinyProgram tiny(TinyModel({.shape = shape}));
  write_file(tiny.folder / "text.txt", text_of(100'000));
  write_file(tiny.folder / "page.html", "older");

  Process process(
      tiny.invocation({"analyze", "-f", "text.txt", "--tokens", "32768", "-o", "page.html"}));
  for (int tries = 0; tries < 3000 && files_in(tiny.folder.path()) == 3; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  process.send(SIGINT);
  CHECK(process.finish().status == 130);
  CHECK(read_file(tiny.folder / "page.html") == "older");
  CHECK(files_in(tiny.folder.path()) == 3);
}

}  // namespace
}  // namespace shears
