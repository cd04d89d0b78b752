// States that are refused, and saves that fail or are cut short.
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <set>

#include "runtime/base/system/new_file.h"
#include "tests/runtime/api/replies.h"
#include "tests/support/numbers.h"
#include "tests/support/state_bytes.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

// The first conversation is saved, with all that a state can hold. The second has read another
// text.
struct Saved : ApiModel, ApiEngine {
  Saved() : ApiEngine(model) {
    const shears_token question[] = {90, 80, 70};
    succeeds(shears_add_question_tokens, first, question, std::size(question));
    feed(first, prose(100));
    pin(first, "7");
    say(first, SHEARS_USER, prose(200));
    succeeds(shears_save_state, first, path.c_str(), "note", 4);
    state = read_file(path);
    feed(second, prose(90));
  }

  shears_code try_to_load(std::string_view bytes) const {
    fs::remove(path);  // Some file systems sync a file that is overwritten.
    write_file(path, bytes);
    return shears_load_state(second, path.c_str(), nullptr);
  }

  void check_refused_by(const shears_model* other, const shears_engine_options& options,
                        shears_code code, const std::string& message) const {
    const ApiEngine api(other, options);
    feed(api.first, prose(90));
    const std::string before = state_of(api.first);
    fails(code, message, shears_load_state, api.first, path.c_str());
    CHECK((state_of(api.first) == before));
  }

  std::set<std::string> files() const {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder.path()))
      names.insert(entry.path().filename());
    return names;
  }

  // Runs `work` in a process of its own, which exits with what it returns.
  template <class Work>
  static pid_t spawn(Work work) {
    const pid_t child = fork();
    if (child == 0) _exit(work());
    REQUIRE(child > 0);
    return child;
  }

  static int wait_for(pid_t child) {
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
  }

  TempFolder folder;
  std::string path = folder / "state";
  std::string state;
};

TEST_CASE_FIXTURE(Saved, "a state of another model or other options is refused by name") {
  for (const TinyOptions& other :
       {TinyOptions{.seed = 2}, TinyOptions{.type = WeightType::q8_0}, tiny_family(kQwen2)}) {
    check_refused_by(ApiModel(TinyModel(other)).model, small_options(), SHEARS_OTHER_MODEL,
                     "another model");
  }
  const auto check_option = [&](auto field, auto value, const std::string& message) {
    shears_engine_options options = small_options();
    options.*field = value;
    check_refused_by(model, options, SHEARS_OTHER_OPTIONS, message);
  };
  using Options = shears_engine_options;
  check_option(&Options::policy, "h2o", "the policy scissorhands; this engine uses h2o");
  check_option(&Options::chat_template, "gemma", "chat format chatml; this engine uses gemma");
  check_option(&Options::question_tokens, size_t{0}, "more than the 0 tokens");
  check_option(&Options::question_tokens, size_t{2}, "more than the 2 tokens");

  Options options = small_options();
  options.budget = 32;
  check_refused_by(model, options, SHEARS_CANNOT_PIN, "pinned tokens; this cache can pin 6");

  options.policy = "none";
  options.budget = 128;
  const ApiEngine unevicted(model, options);
  feed(unevicted.first, std::string(70, 'x'));
  logits_of(unevicted.first);
  write_file(path, state_of(unevicted.first));
  options.budget = 64;
  const ApiEngine smaller(model, options);
  fails(SHEARS_OTHER_OPTIONS, "70 tokens; this cache holds 64", shears_load_state, smaller.first,
        path.c_str());

  options = small_options();
  options.chat_template = "qwen3";
  write_file(path, state_of(ApiEngine(model, options).first));
  options.flags = SHEARS_NO_REASONING;
  check_refused_by(model, options, SHEARS_OTHER_OPTIONS, "reasoning on; here it is off");
}

TEST_CASE_FIXTURE(Saved, "what is no state, or a damaged one, is refused and changes nothing") {
  const std::string before = state_of(second);
  const auto check_refused = [&](std::string_view bytes, shears_code code, const char* message) {
    write_file(path, bytes);
    fails(code, message, shears_load_state, second, path.c_str());
    char note[SHEARS_NOTE_BYTES];
    size_t size = 0;
    fails(code, message, shears_read_state_note, path.c_str(), note, &size);
  };
  check_refused("", SHEARS_BAD_FILE, "not a saved state");
  check_refused({reinterpret_cast<const char*>(file.data()), file.size()}, SHEARS_BAD_FILE,
                "not a saved state");
  check_refused(state + "\n", SHEARS_BAD_FILE, "damaged or cut off");
  check_refused(std::string(state).replace(8, 1, "\3"), SHEARS_UNSUPPORTED,
                "version 3; this build reads 1 to 2");
  fails(SHEARS_BAD_FILE, "a folder", shears_load_state, second, folder.path().c_str());
  fails(SHEARS_IO, "No such file", shears_load_state, second, (folder / "none").c_str());

  Numbers numbers(1);
  for (size_t at = 0; at < state.size(); at += at < 99 || at + 99 > state.size() ? 1 : 53) {
    CAPTURE(at);
    CHECK(try_to_load(state.substr(0, at)) == SHEARS_BAD_FILE);
    std::string flipped = state;
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << numbers.below(8));
    CHECK(try_to_load(flipped) == (at >= 8 && at < 12 ? SHEARS_UNSUPPORTED : SHEARS_BAD_FILE));
    if (at + 8 < state.size()) CHECK(try_to_load(with_checksum(state.substr(0, at))) != SHEARS_OK);
  }
  CHECK((state_of(second) == before));
}

TEST_CASE_FIXTURE(Saved,
                  "damage under a right checksum is refused whole, or is safe to go on from") {
  Numbers numbers(2);
  const std::string text = prose(30);
  size_t refused = 0;
  size_t loaded = 0;
  for (size_t at = 12; at + 8 < state.size(); at += at < 200 || at + 200 > state.size() ? 1 : 59) {
    CAPTURE(at);
    std::string fields = state.substr(0, state.size() - 8);
    fields[at] = static_cast<char>(fields[at] ^ (1 + numbers.below(at % 2 == 0 ? 3 : 255)));
    succeeds(shears_clear, second);
    if (try_to_load(with_checksum(fields)) != SHEARS_OK) {
      ++refused;
      const shears_statistics now = statistics_of(second);
      CHECK(now.position + now.waiting_tokens + now.waiting_bytes + now.pinned == 0);
      continue;
    }
    ++loaded;
    feed(second, text);
    auto piece = sized<shears_piece>();
    const shears_code code = shears_generate(second, &piece, nullptr);
    CHECK((code == SHEARS_OK || code == SHEARS_NOT_FINITE));
    succeeds(shears_reset, second);
  }
  CHECK(refused > 100);
  CHECK(loaded > 100);
}

TEST_CASE_FIXTURE(Saved, "an unknown section is passed over if it is optional, and else is named") {
  load(second, state);
  const std::string expected = state_of(second);
  const std::vector<StateSection> sections = sections_of(state);
  for (size_t at = 0; at <= sections.size(); ++at) {
    CAPTURE(at);
    std::vector<StateSection> more = sections;
    more.insert(more.begin() + static_cast<ptrdiff_t>(at),
                {{"more", std::string(20'000, 'h')}, {"zero", ""}});
    succeeds(shears_clear, second);
    load(second, state_from(more));
    CHECK((state_of(second) == expected));

    more[at].tag = "RING";
    write_file(path, state_from(more));
    fails(SHEARS_UNSUPPORTED, "the section 'RING'", shears_load_state, second, path.c_str());
    if (at == sections.size()) continue;
    more = sections;
    more[at].fields += '\0';
    CHECK(try_to_load(state_from(more)) == SHEARS_BAD_FILE);
  }
}

TEST_CASE("a conversation that holds NaN or infinity is not saved over a good file") {
  static constexpr shears_token kBad = 300;
  const TempFolder folder;
  const std::string path = folder / "state";
  for (size_t type = 0; type < kSlotTypes; ++type) {
    TinyModel tiny({.tied = false});
    tiny.tensor(Role::embedding).at(kBad, 3) = type % 2 == 0 ? NAN : INFINITY;
    const ApiModel damaged(tiny);
    shears_engine_options options = small_options();
    options.key_type = options.value_type = kSlotFormats[type].name;
    const ApiEngine api(damaged.model, options);
    feed(api.first, prose(40));
    succeeds(shears_save_state, api.first, path.c_str(), nullptr, 0);
    const std::string good = read_file(path);

    const shears_token tokens[] = {kBad, 5, 6};
    succeeds(shears_feed_tokens, api.first, tokens, std::size(tokens));
    fails(SHEARS_NOT_FINITE, "not saved", shears_save_state, api.first, path.c_str(), nullptr, 0);
    CHECK((read_file(path) == good));
    CHECK_FALSE(fs::exists(path + ".0.part"));
    succeeds(shears_load_state, api.first, path.c_str());
    CHECK((state_of(api.first) == good));
  }
}

TEST_CASE_FIXTURE(Saved, "a note comes back, and a state is private even over what was left") {
  char note[SHEARS_NOTE_BYTES];
  size_t size = 0;
  succeeds(shears_read_state_note, path.c_str(), note, &size);
  CHECK(std::string(note, size) == "note");
  fails(SHEARS_BAD_ARGUMENT, "1025 bytes", shears_save_state, first, path.c_str(), state.data(),
        1025);

  write_file(path + ".0.part", state + state);
  fs::permissions(path + ".0.part", fs::perms::all);
  succeeds(shears_save_state, first, path.c_str(), state.data(), SHEARS_NOTE_BYTES);
  succeeds(shears_read_state_note, path.c_str(), note, &size);
  CHECK(std::string(note, size) == state.substr(0, SHEARS_NOTE_BYTES));
  CHECK(fs::status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(files() == std::set<std::string>{"state"});
}

TEST_CASE_FIXTURE(Saved,
                  "a save goes through a link and past another writer, and replaces only files") {
  fs::create_symlink("state", folder / "link");
  {
    NewFile other;
    REQUIRE(other.open(path.c_str(), S_IRWXU).ok());
    succeeds(shears_save_state, second, (folder / "link").c_str(), nullptr, 0);
    CHECK(files() == std::set<std::string>{"link", "state", "state.0.part"});
  }
  CHECK(fs::is_symlink(folder / "link"));
  CHECK((read_file(path) == state_of(second)));

  REQUIRE(mkfifo((folder / "pipe").c_str(), S_IRWXU) == 0);
  for (const fs::path& other : {folder / "pipe", folder.path()}) {
    fails(SHEARS_IO, "a folder or a device", shears_save_state, first, other.c_str(), nullptr, 0);
    fails(SHEARS_BAD_FILE, "a folder or a device", shears_load_state, first, other.c_str());
  }
  fails(SHEARS_IO, "No such file", shears_save_state, first, (folder / "no" / "state").c_str(),
        nullptr, 0);
  CHECK(files() == std::set<std::string>{"link", "pipe", "state"});
}

TEST_CASE_FIXTURE(Saved, "a full disk leaves the earlier file whole, and nothing beside it") {
  for (const size_t room : {size_t{0}, size_t{1000}, state.size() - 1}) {
    const int status = wait_for(spawn([&] {
      std::signal(SIGXFSZ, SIG_IGN);
      const rlimit limit{room, room};
      setrlimit(RLIMIT_FSIZE, &limit);
      return shears_save_state(first, path.c_str(), "next", 4, nullptr);
    }));
    CHECK((WIFEXITED(status) && WEXITSTATUS(status) == SHEARS_IO));
    CHECK((read_file(path) == state));
    CHECK(files() == std::set<std::string>{"state"});
  }
}

TEST_CASE_FIXTURE(Saved, "a kill leaves one state or the other whole, and no litter builds up") {
  const std::string other = state_of(second);
  Numbers numbers(3);
  // It goes on until kills have surely come in the middle of saves.
  for (size_t kills = 0, cut_short = 0; kills < 30 || cut_short < 5; ++kills) {
    REQUIRE(kills < 1000);
    const pid_t child = spawn([&] {
      while (shears_save_state(second, path.c_str(), nullptr, 0, nullptr) == SHEARS_OK &&
             shears_save_state(first, path.c_str(), "note", 4, nullptr) == SHEARS_OK) {
      }
      return 1;
    });
    usleep(static_cast<useconds_t>(numbers.below(10000)));
    kill(child, SIGKILL);
    const int status = wait_for(child);
    CHECK(WIFSIGNALED(status));
    const std::string found = read_file(path);
    CHECK((found == state || found == other));
    const bool left_a_part = fs::exists(path + ".0.part");
    cut_short += left_a_part ? 1 : 0;
    CHECK(files().size() == (left_a_part ? 2 : 1));
  }
  succeeds(shears_save_state, first, path.c_str(), nullptr, 0);
  CHECK(files() == std::set<std::string>{"state"});
}

}  // namespace
}  // namespace shears
