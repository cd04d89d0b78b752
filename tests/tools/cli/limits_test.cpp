// Input past a limit, and long input within them, under a cap on memory and CPU time.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>

#include "tests/tools/cli/tiny_program.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

std::string repeated(const std::string& part, size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += part;
  return text;
}

Words eval_of(const char* task, const char* file) {
  return {"eval", "-t", "1", "--shots", "0", "--items", "1", "--task", task, "-f", file};
}

struct Capped : TinyProgram {
  Capped() { REQUIRE(mkfifo(pipe.c_str(), 0600) == 0); }

  Invocation capped(const Words& words) const {
    Invocation result = invocation(words);
    result.limits = {{RLIMIT_AS, 256 << 20}, {RLIMIT_CPU, 10}};
    return result;
  }

  static void check_refused(const Outcome& outcome, const std::string& message) {
    CHECK(outcome.status == 1);
    check_mentions(outcome.err, message);
  }

  // The file "pipe" has `start`, and then `part` for as long as it is read.
  Outcome run_endless(const Words& words, const std::string& start, const std::string& part) const {
    Process process(capped(words));
    const auto writer = std::async(std::launch::async, [&] {
      const int descriptor = open(pipe.c_str(), O_WRONLY | O_CLOEXEC);
      const std::string parts = repeated(part, 1 << 16);
      for (const std::string* bytes = &start;
           write(descriptor, bytes->data(), bytes->size()) >= 0;) {
        bytes = &parts;
      }
      close(descriptor);
    });
    Outcome outcome = process.finish();
    close(open(pipe.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));  // If it never opened the pipe.
    return outcome;
  }

  std::filesystem::path pipe = folder / "pipe";
};

TEST_CASE_FIXTURE(Capped, "a device or a pipe is no model, profile or state, and is not read") {
  for (const char* path : {"/dev/zero", "pipe"}) {
    for (Words words : {Words{"inspect"},
                        {"tokenize", "-p", "hi", "-m"},
                        {"run", "-p", "hi", "-m"},
                        {"run", "-p", "hi", "--profile"},
                        {"run", "-p", "hi", "--prompt-cache"},
                        {"run", "-p", "hi", "--prompt-cache-ro", "--prompt-cache"}}) {
      words.emplace_back(path);
      check_refused(run_program(capped(words)), "or a device");
    }
  }
}

TEST_CASE_FIXTURE(Capped, "a folder's JSON takes at most 40 times its size") {
  constexpr size_t kBytes = 4'000'000;
  for (const char* element : {"0,", "{},", "[],", R"("",)"}) {
    CAPTURE(element);
    write_file(folder / "model/model.safetensors", "");
    write_file(folder / "model/config.json", R"({"a": [)" + repeated(element, kBytes) + "0]}");
    const Outcome outcome = run_program(capped({"convert", "model", "-o", "model.gguf"}));
    check_refused(outcome, "model_type");
    CHECK(outcome.peak_resident_bytes < 40 * kBytes + (16 << 20));
  }
}

TEST_CASE_FIXTURE(Capped, "endless zeros are no prompt, task or schema") {
  for (const Words& words : {Words{"run", "-t", "1", "-f", "/dev/zero"},
                             {"perplexity", "-t", "1", "-f", "/dev/zero"},
                             {"schema", "/dev/zero"},
                             eval_of("piqa", "/dev/zero")}) {
    check_refused(run_program(capped(words)), "offset 0 is NUL");
  }
}

TEST_CASE_FIXTURE(Capped, "an endless task, book or schema is refused at its limit") {
  const Words mathqa = eval_of("mathqa", "pipe");
  const std::string item = R"({"query": "Q", "choices": ["A", "B"], "gold": 1},)";
  check_refused(run_endless(mathqa, "[", item), "more items than the limit of 131072");
  check_refused(run_endless(mathqa, R"({"choices": [)", "0,"), "longer than the limit of 1.0 MiB");
  check_refused(run_endless(eval_of("hellaswag", "pipe"), "", "a"), "the limit of 1.0 MiB");
  check_refused(run_endless(eval_of("recall", "pipe"), "", "\U0001F4D6"), "the limit of 64.0 MiB");
  check_refused(run_endless({"schema", "pipe"}, "{", " "), "the limit of 65536 bytes");
  check_refuses({"perplexity", "-f", "pipe", "--tokens", std::to_string(limits::kSampleTokens + 1)},
                2, "--tokens");
}

// Work that was quadratic in an item would pass the cap many times over.
TEST_CASE_FIXTURE(Capped, "the longest items of tags, spaces or marks are read within the cap") {
  const auto longest = [](const char* part) { return repeated(part, limits::kItemBytes - 100); };
  std::string lines = "Short\n0\na\nb\nc\nd\n";
  for (int i = 0; i < 4; ++i) {
    lines += "Long\n0\n";
    for (const char* part : {"[]", "a  ", " [title]", "["}) lines += longest(part) + "\n";
  }
  write_file(folder / "lines", lines);
  CHECK(run_program(capped(eval_of("hellaswag", "lines"))).status == 0);

  write_file(folder / "marks", R"({"Problem": "Q", "options": ")" + longest(",a ) a") + "\"}");
  check_refused(run_program(capped(eval_of("mathqa", "marks"))), "from 2 to 10 options");
}

TEST_CASE_FIXTURE(Capped, "ten times the file takes no more memory, but for a task's own items") {
  const auto growth = [&](const Words& words, const std::string& part) {
    const auto peak = [&](size_t bytes) {
      write_file(folder / "file", repeated(part, bytes));
      const Outcome outcome = run_program(capped(words));
      REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
      return static_cast<double>(outcome.peak_resident_bytes);
    };
    return (peak(5'000'000) - peak(500'000)) / 4'500'000;
  };
  CHECK(growth({"perplexity", "-t", "1", "-f", "file"}, "the thing went. ") < 0.2);
  const std::string rest = R"(", "query": "Q", "choices": ["A", "B"], "gold": 1},)";
  CHECK(growth(eval_of("mathqa", "file"), R"({"unused": ")" + std::string(5000, 'a') + rest) < 0.2);
}

}  // namespace
}  // namespace shears
