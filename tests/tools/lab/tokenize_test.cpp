#include <doctest/doctest.h>

#include <csignal>

#include "tests/support/mentions.h"
#include "tests/support/run_program.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tiny_model.h"

namespace shears {
namespace {

// In the tiny model a byte's id is its value plus 3.
struct Tokenize {
  Tokenize() {
    TinyModel model;
    model.tensors.clear();
    model.save(folder / "plain.gguf");
    model.metadata["tokenizer.ggml.add_bos_token"] = true;
    model.save(folder / "bos.gguf");
  }

  Invocation call(std::vector<std::string> flags, std::optional<std::string> input = {},
                  const char* model = "plain.gguf") const {
    flags.insert(flags.begin(), {"tokenize", "-m", model});
    return {.arguments = std::move(flags), .input = std::move(input), .directory = folder.path()};
  }

  void check_fails(std::vector<std::string> flags, int status, const std::string& part) const {
    const Outcome outcome = run_program(call(std::move(flags), {}, "bos.gguf"));
    CHECK(outcome.status == status);
    CHECK(outcome.out.empty());
    check_mentions(outcome.err, part);
  }

  TempFolder folder;
};

TEST_CASE_FIXTURE(Tokenize, "it prints the ids of an argument, a file or a pipe") {
  write_file(folder / "text", "A\r\n");
  CHECK(run_program(call({"-p", "A\n"})).out == "[68, 13]\n");
  CHECK(run_program(call({"-p", ""})).out == "[]\n");
  CHECK(run_program(call({"-f", "text"})).out == "[68]\n");
  CHECK(run_program(call({"--binary-file", "text"})).out == "[68, 16, 13]\n");
  CHECK(run_program(call({}, "A\r\nB")).out == "[68, 13, 69]\n");
  CHECK(run_program(call({"-f", "-"}, "B")).out == "[69]\n");
}

TEST_CASE_FIXTURE(Tokenize, "flags decide on BOS and on control tokens") {
  CHECK(run_program(call({}, "A", "bos.gguf")).out == "[1, 68]\n");
  CHECK(run_program(call({"--no-bos"}, "A", "bos.gguf")).out == "[68]\n");
  CHECK(run_program(call({"--special"}, "<|im_end|>")).out == "[2]\n");
  CHECK(run_program(call({}, "<|im_end|>")).out.starts_with("[63, 127, "));
}

TEST_CASE_FIXTURE(Tokenize, "Windows-1252 is read with a warning") {
  const Outcome outcome = run_program(call({}, "A\xe9 "));
  CHECK(outcome.status == 0);
  CHECK(outcome.out == run_program(call({"-p", "Aé "})).out);
  check_mentions(outcome.err, "byte 0xE9 at offset 1), so it is read as Windows-1252");
}

TEST_CASE_FIXTURE(Tokenize, "bad input gets a message and no output") {
  write_file(folder / "paper.pdf", "%PDF-1.4");
  check_fails({"-f", "paper.pdf"}, 1, "paper.pdf: this is a PDF");
  check_fails({"-f", "missing"}, 1, "missing: No such file");
  check_fails({"-f", "."}, 1, "folder");
  check_fails({"-p", "caf\xe9"}, 1, "-p: the byte at offset 3 is not UTF-8");
  check_fails({"-p", "a", "-f", "b"}, 2, "only one of");
}

TEST_CASE_FIXTURE(Tokenize, "a long text takes no more memory than a short one") {
  const Outcome shorter = run_program(call({}, std::string(100'000, ' ')));
  const Outcome longer = run_program(call({}, std::string(3'000'000, ' ')));
  CHECK(longer.status == 0);
  CHECK(longer.peak_resident_bytes < shorter.peak_resident_bytes + (1 << 20));
}

TEST_CASE_FIXTURE(Tokenize, "endless input ends when the reader leaves, or on Ctrl-C") {
  Invocation endless = call({"--binary-file", "/dev/zero"});
  Process process(endless);
  process.wait_for_output();
  process.send(SIGINT);
  CHECK(process.finish().status == 130);

  endless.output_limit = 10;
  CHECK(run_program(endless).status == 0);
}

}  // namespace
}  // namespace shears
