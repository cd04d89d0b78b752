// What the program takes from the system, seen from outside it.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <regex>

#include "tests/tools/cli/tiny_program.h"

namespace shears {
namespace {

// Its weights and its cache are each larger than the margin in the plan.
TinyModel large_model() {
  Shape shape = kTinyShape;
  shape.vocabulary = 262'144;
  shape.trained_context = 131'072;
  return TinyModel({.shape = shape, .type = WeightType::f16});
}

std::string find_in(const std::string& text, const char* pattern) {
  std::smatch match;
  REQUIRE_MESSAGE(std::regex_search(text, match, std::regex(pattern)), text);
  return match[1];
}

TEST_CASE("a long run allocates no more often than one that only reads a word") {
  const TinyProgram tiny;
  Environment openmp;
  SUBCASE("with two threads") {}
  SUBCASE("where OpenMP allows one") { openmp["OMP_THREAD_LIMIT"] = "1"; }
  const auto allocations = [&](const std::string& input, const char* tokens) {
    Invocation invocation = tiny.invocation({"run", "-c", "64", "-t", "2", "--ignore-eos", "--json",
                                             "-n", tokens, "-f", "-", "-p", "who?", "-p", "why?"},
                                            input);
    invocation.environment.insert(openmp.begin(), openmp.end());
    invocation.environment["LD_PRELOAD"] = SHEARS_ALLOCATION_COUNTER;
    invocation.environment["SHEARS_REPORT_ALLOCATIONS"] = "1";
    const Outcome outcome = run_program(invocation);
    REQUIRE(outcome.status == 0);
    return std::stoi(find_in(outcome.err, "allocations: (\\d+)\n"));
  };
  const int in_set_up = allocations("hi", "0");
  CHECK(in_set_up > 0);
  CHECK(allocations(text_of(50'000), "500") == in_set_up);
}

TEST_CASE("peak memory is within the plan, and the same for any length of prompt") {
  const TinyProgram tiny(large_model());
  for (const Words& options : {Words{"-c", "256"}, {"-c", "256", "--no-repack"}}) {
    const auto peak = [&](Words arguments, size_t bytes) {
      arguments.insert(arguments.end(), options.begin(), options.end());
      const Outcome outcome = tiny.run(arguments, text_of(bytes));
      REQUIRE(outcome.status == 0);
      const auto json = nlohmann::json::parse(outcome.out);
      CHECK(outcome.peak_resident_bytes <= json["total_bytes"]);
      return static_cast<double>(outcome.peak_resident_bytes);
    };
    const double at_start = peak({"run", "--json", "-n", "1"}, 8);
    const double at_end = peak({"run", "--json", "-n", "20", "--ignore-eos"}, 30'000);
    CHECK(std::abs(at_end - at_start) < (1 << 20));
  }
}

TEST_CASE("the pages that finding a profile reads are not resident beside the weights") {
  Shape shape = kTinyShape;
  shape.layers = 256;  // Its norms, which make its fingerprint, lie all over the file.
  const TinyProgram tiny(TinyModel({.shape = shape, .type = WeightType::f32}));
  const Outcome outcome = tiny.run({"run", "--json", "-p", "hi", "-n", "1", "-c", "32", "-b", "1"});
  REQUIRE(outcome.status == 0);
  CHECK(outcome.peak_resident_bytes <= nlohmann::json::parse(outcome.out)["total_bytes"]);
}

TEST_CASE("per-layer embeddings are read from the file, and do not stay resident") {
  TinyOptions family = tiny_family(kGemma4);
  family.shape.layer_embedding = 8192;
  const TinyProgram tiny{TinyModel(family)};
  const uint64_t table = family.shape.vocabulary * 4 * 8192 * sizeof(float);
  std::string text;
  for (int byte = ' '; byte <= '~'; ++byte)
    text += std::string(1, static_cast<char>(byte)) + " the and of to in";
  for (const char* flag : {"--ignore-eos", "--no-repack"}) {
    const Outcome outcome =
        tiny.run({"run", "--json", "-n", "200", "-b", "8", "--temp", "9", flag}, text);
    REQUIRE(outcome.status == 0);
    CHECK(outcome.peak_resident_bytes <= nlohmann::json::parse(outcome.out)["total_bytes"]);
  }
  CHECK(tiny.json({"plan", "--no-repack"})["mapped_bytes"] <
        TinyModel(family).bytes().size() - table * 3 / 4);
}

TEST_CASE("the whole cache is resident from the first token") {
  const TinyProgram tiny(large_model());
  const Outcome outcome = tiny.run({"run", "-p", "hi", "-n", "1", "-c", "131072"});
  const auto plan = tiny.json({"plan", "-c", "131072"});
  CHECK(outcome.peak_resident_bytes >= plan["block_bytes"]);
  CHECK(outcome.peak_resident_bytes <= plan["total_bytes"]);
}

TEST_CASE("too little memory is refused with the bytes needed and a budget that then runs") {
  const TinyProgram tiny;
  const auto run_limited = [&](const std::string& budget) {
    Invocation invocation = tiny.invocation(
        {"run", "-p", "hi", "-n", "2", "-t", "2", "--policy", "none", "-c", budget});
    invocation.limits = {{RLIMIT_AS, 256 << 20}};
    return run_program(invocation);
  };
  const Outcome refused = run_limited("4000000");
  CHECK(refused.status == 1);
  check_mentions(refused.err, "ulimit");
  CHECK(std::stoll(find_in(refused.err, "needs (\\d+) bytes")) > 256 << 20);
  CHECK(run_limited(find_in(refused.err, "-c (\\d+) would fit")).status == 0);
}

TEST_CASE("a cache beyond the machine's memory is refused with a budget that would fit") {
  Shape shape = kTinyShape;
  shape.layers = 256;
  shape.head_size = 256;
  const Outcome outcome = TinyProgram(TinyModel({.shape = shape, .type = WeightType::q4_0}))
                              .run({"run", "-p", "hi", "--policy", "none", "-c", "16777216"});
  CHECK(outcome.status == 1);
  CHECK(std::stoll(find_in(outcome.err, "needs (\\d+) bytes")) > int64_t{1} << 42);
  CHECK(std::stoll(find_in(outcome.err, "-c (\\d+) would fit")) >= 32);
}

TEST_CASE("the stacks that OpenMP is told to make count toward the memory needed") {
  const TinyProgram tiny;
  const auto run_with = [&](const char* variable, const char* size) {
    Invocation invocation = tiny.invocation({"run", "-p", "hi", "-n", "1", "-t", "2"});
    invocation.environment[variable] = size;
    invocation.limits = {{RLIMIT_AS, 256 << 20}};
    return run_program(invocation);
  };
  for (const char* size : {"1G", " 1024 m ", "1048576", "1073741824B"}) {
    check_mentions(run_with("OMP_STACKSIZE", size).err, "(1.0 GiB) of further address space");
  }
  check_mentions(run_with("GOMP_STACKSIZE", "1048576").err, "(1.0 GiB) of further address space");
  for (const char* size : {"1M", "1 GB", "many"})
    CHECK(run_with("OMP_STACKSIZE", size).status == 0);
}

TEST_CASE("3 MB from a pipe are all read, in flat memory, and counted at the end") {
  Shape shape = kTinyShape;
  shape.layers = shape.kv_heads = 1;
  shape.heads = 2;
  shape.width = shape.feed_forward = 32;
  const TinyProgram tiny(TinyModel({.shape = shape}));
  const auto read_words = [&](size_t words) {
    std::string text;
    for (size_t i = 0; i < words; ++i) text += " the";
    const Outcome outcome = tiny.run({"run", "-no-cnv", "-c", "256", "-n", "0", "-t", "1"}, text);
    CHECK(std::stoul(find_in(outcome.err, "read (\\d+) tokens")) == words);
    CHECK(std::stoul(find_in(outcome.err, "(\\d+) evicted")) >= words - 256);
    return outcome.peak_resident_bytes;
  };
  CHECK(read_words(750'000) < read_words(300) + (1 << 20));
}

TEST_CASE("a long reading shows its progress on a terminal, and Ctrl-C ends it") {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  REQUIRE((grantpt(terminal) == 0 && unlockpt(terminal) == 0));
  const TinyProgram tiny;
  Invocation endless = tiny.invocation({"run", "-t", "1", "--binary-file", "/dev/zero"});
  endless.redirections[STDERR_FILENO] = ptsname(terminal);
  endless.limits[RLIMIT_CPU] = 10;
  Process process(endless);
  std::string shown;
  for (char byte = 0; !shown.ends_with("a second") && read(terminal, &byte, 1) == 1;) shown += byte;
  CHECK(std::stoi(find_in(shown, "\r\x1b\\[K(\\d+) tokens read, \\d+ evicted")) > 0);
  process.send(SIGINT);
  CHECK(process.finish().status == 130);
  close(terminal);
}

}  // namespace
}  // namespace shears
