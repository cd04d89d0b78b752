// Every command under a full disk, a closed pipe, a signal and too little memory.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "tests/tools/cli/tiny_program.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

// Commands that write do so in the folder `out`.
struct Faults : TinyProgram {
  Faults() {
    write_file(folder / "text", text_of(300));
    write_file(folder / "schema", R"({"type": "object"})");
    write_file(folder / "items", R"({"query": "Q", "choices": ["A", "B"], "gold": 1})");
  }

  // calibrate replaces nothing but a profile.
  void put_earlier_file_for(const std::string& command) {
    earlier = command == "calibrate" ? read_file(SHEARS_FIXTURES "/tiny-v1.profile") : "";
    earlier += "earlier";
    write_file(folder / "out/file", earlier);
  }

  void check_untouched() const {
    CHECK((read_file(folder / "out/file") == earlier));
    CHECK(files_in_out() == 1);
  }
  ptrdiff_t files_in_out() const {
    return std::distance(fs::directory_iterator(folder / "out"), {});
  }

  std::string earlier;
  std::vector<Words> printers = {
      {"run", "-f", "text", "-n", "9", "--ignore-eos", "--json", "-t", "2"},
      {"plan"},
      {"pull"},
      {"inspect", "tiny.gguf"},
      {"tokenize", "-f", "text"},
      {"schema", "schema"},
      {"perplexity", "-f", "text", "-t", "1"},
      {"eval", "--task", "mathqa", "-f", "items", "--shots", "0", "-t", "1"},
      {"analyze", "-f", "text", "--tokens", "64", "-c", "32", "-t", "1"},
      {"bench", "-p", "2", "-n", "0", "-r", "1", "-t", "1"}};
};

// Each ends with the flag that names its output.
const std::vector<Words> kWriters = {
    {"pull", "-o"},
    {"convert", SHEARS_FIXTURES "/families/llama3", "-o"},
    {"schema", "schema", "-o"},
    {"calibrate", "-f", "text", "-t", "1", "-o"},
    {"analyze", "-f", "text", "--tokens", "64", "-c", "32", "-t", "1", "-o"}};

Words to_file(Words words) {
  words.emplace_back("out/file");
  return words;
}

TEST_CASE_FIXTURE(Faults, "output to a full disk is an error, and to a closed pipe is none") {
  for (const Words& words : printers) {
    CAPTURE(words[0]);
    Invocation full = invocation(words);
    full.redirections[STDOUT_FILENO] = "/dev/full";
    const Outcome outcome = run_program(full);
    CHECK(outcome.status == 1);
    check_mentions(outcome.err, "cannot write the output: No space left");

    Invocation unread = invocation(words);
    unread.output_limit = 0;
    CHECK(run_program(unread).status == 0);
  }
}

TEST_CASE_FIXTURE(Faults, "a full disk leaves the earlier file, and nothing beside it") {
  std::vector<Words> commands = {
      {"analyze", "-f", "text", "--tokens", "64", "-c", "32", "-t", "1", "--plots", "out"}};
  for (const Words& words : kWriters) commands.push_back(to_file(words));
  for (const Words& words : commands) {
    CAPTURE(words[0]);
    put_earlier_file_for(words[0]);
    Invocation cramped = invocation(words);
    cramped.limits[RLIMIT_FSIZE] = 100;
    const Outcome outcome = run_program(cramped);
    CHECK(outcome.status == 1);
    check_mentions(outcome.err, "cannot write out/");
    check_untouched();
  }
}

TEST_CASE_FIXTURE(Faults, "a slip of -o costs nobody a model") {
  const std::string model = read_file(folder / "tiny.gguf");
  write_file(folder / "model.safetensors", "weights");
  for (Words words : kWriters) {
    CAPTURE(words[0]);
    words.emplace_back("model.safetensors");
    check_refuses(words, 2, "could replace a model's own files");
    words.back() = "tiny.gguf";
    if (words[0] != "pull" && words[0] != "convert") check_refuses(words, 1, "is not replaced");
  }
  check_refuses({"pull", "text", "-o", "tiny.gguf"}, 1, "GGUF");
  CHECK(read_file(folder / "model.safetensors") == "weights");
  CHECK((read_file(folder / "tiny.gguf") == model));
}

TEST_CASE_FIXTURE(Faults, "a link stays a link, and a private file private") {
  const Words words = {"schema", "schema", "-o", "link"};
  const fs::perms owners = fs::perms::owner_read | fs::perms::owner_write;
  fs::create_symlink("target", folder / "link");
  check_refuses(words, 1, "a link to a file that does not exist");
  write_file(folder / "target", "");
  fs::permissions(folder / "target", owners);
  CHECK(run(words).status == 0);
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(fs::file_size(folder / "target") > 0);
  CHECK(fs::status(folder / "target").permissions() == owners);
}

TEST_CASE_FIXTURE(Faults,
                  "a signal leaves the earlier profile, and what a kill left is used again") {
  put_earlier_file_for("calibrate");
  // It waits for its text, with its output open.
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  Invocation waiting = invocation(to_file({"calibrate", "-f", "-", "-t", "1", "-o"}));
  waiting.redirections[STDIN_FILENO] = folder / "pipe";
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    CAPTURE(signal);
    const std::unique_ptr<FILE, int (*)(FILE*)> pipe(std::fopen((folder / "pipe").c_str(), "r+e"),
                                                     std::fclose);
    std::fputs("the start", pipe.get());
    std::fflush(pipe.get());
    Process process(waiting);
    for (int waits = 0; waits < 60'000 && files_in_out() == 1; ++waits) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    REQUIRE(files_in_out() == 2);
    process.send(signal);
    CHECK(process.finish().status == (signal == SIGKILL ? -SIGKILL : 130));
    if (signal != SIGKILL) check_untouched();
  }
  CHECK((read_file(folder / "out/file") == earlier));
  CHECK(run(to_file({"calibrate", "-f", "text", "-t", "1", "-o"})).status == 0);
  CHECK(files_in_out() == 1);
}

TEST_CASE_FIXTURE(Faults, "under any cap on memory a command works, or fails with a message") {
  constexpr rlim_t kStep = 128 << 10;
  const auto run_within = [&](const Words& words, rlim_t bytes) {
    Invocation capped = invocation(words);
    capped.limits = {{RLIMIT_AS, bytes}, {RLIMIT_STACK, 1 << 20}};
    return run_program(capped);
  };
  // With less, the program is not even loaded.
  rlim_t min = 64 << 20;
  for (rlim_t step = 16 << 20; step >= kStep; step /= 2) {
    while (min > step + (4 << 20) && run_within({"--version"}, min - step).status == 0) min -= step;
  }

  std::vector<Words> commands = printers;
  for (const Words& words : kWriters) commands.push_back(to_file(words));
  for (const Words& words : commands) {
    CAPTURE(words[0]);
    put_earlier_file_for(words[0]);
    for (rlim_t bytes = min;; bytes += kStep) {
      const Outcome outcome = run_within(words, bytes);
      if (outcome.status == 0) break;
      REQUIRE_MESSAGE(outcome.status == 1, outcome.err);
      check_mentions(outcome.err, "error: ");
      check_untouched();
      REQUIRE(bytes < min + (32 << 20));
    }
  }
}

}  // namespace
}  // namespace shears
