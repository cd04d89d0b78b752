#include <doctest/doctest.h>
#include <sys/stat.h>

#include <csignal>
#include <cstring>
#include <iterator>
#include <string>
#include <thread>

#include "runtime/model/model.h"
#include "tests/support/mentions.h"
#include "tests/support/run_program.h"
#include "tests/tools/support/convert/tiny_folder.h"

namespace shears {
namespace {

namespace fs = std::filesystem;

size_t files_in(const TempFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), {});
}

Invocation convert(const TinyFolder& folder, const fs::path& output,
                   const std::string& type = "q8_0") {
  return {.arguments = {"convert", folder.path(), "-o", output, "--type", type}};
}

// Its embedding is 1 GiB of zeros, in a hole that takes no room on the disk.
void inflate_embedding(const TinyFolder& folder, const std::string& shard) {
  constexpr uint64_t kBytes = 1 << 30;
  const std::string tensor = R"({"model.embed_tokens.weight": )";
  folder.patch("config.json", R"({"vocab_size": 65536})");
  folder.patch(shard, tensor + R"({"shape": [65536, 4096], "data_offsets": [0, )" +
                          std::to_string(kBytes) + "]}}");
  const std::string bytes = read_file(folder / shard);
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, bytes.data(), sizeof(header_bytes));
  fs::resize_file(folder / shard, sizeof(header_bytes) + header_bytes + kBytes);
}

TEST_CASE("convert writes a model that loads, through a link too") {
  const TinyFolder folder;
  const TempFolder out;
  write_file(out / "model.gguf", "earlier");
  fs::create_symlink("model.gguf", out / "link.gguf");
  const Outcome outcome = run_program(convert(folder, out / "link.gguf", "Q4_0"));
  REQUIRE(outcome.status == 0);
  CHECK(outcome.out.empty());
  CHECK(files_in(out) == 2);
  const Result<Model> model = Model::open((out / "model.gguf").c_str());
  REQUIRE(model.ok());
  CHECK(model->tensor(Role::up).type == WeightType::q4_0);
}

TEST_CASE("convert tells wrong usage from an output that cannot be written") {
  const TinyFolder folder;
  const TempFolder out;
  CHECK(run_program({.arguments = {"convert", folder.path()}}).status == 2);
  CHECK(run_program({.arguments = {"convert", "-o", out / "a.gguf"}}).status == 2);
  CHECK(run_program(convert(folder, out / "a.gguf", "q4_K")).status == 2);
  CHECK(run_program(convert(folder, folder / "model.safetensors")).status == 2);
  CHECK(files_in(out) == 0);

  REQUIRE(mkfifo((out / "pipe").c_str(), 0600) == 0);
  for (const fs::path& output : {out.path(), out / "absent/a.gguf", out / "pipe"}) {
    const Outcome outcome = run_program(convert(folder, output));
    CHECK(outcome.status == 1);
    check_mentions(outcome.err, "cannot write " + output.string());
  }
}

TEST_CASE("a disk that fills up, even at the last byte, leaves the earlier file") {
  const TinyFolder folder;
  const TempFolder out;
  write_file(out / "model.gguf", "earlier");
  for (const size_t room :
       {size_t{10000}, TinyModel({.type = WeightType::q8_0}).bytes().size() - 1}) {
    Invocation invocation = convert(folder, out / "model.gguf");
    invocation.limits[RLIMIT_FSIZE] = room;
    const Outcome outcome = run_program(invocation);
    CHECK(outcome.status == 1);
    check_mentions(outcome.err, "cannot write");
    CHECK(read_file(out / "model.gguf") == "earlier");
    CHECK(files_in(out) == 1);
  }
}

TEST_CASE("a large tensor is converted in little memory, and Ctrl-C leaves nothing") {
  constexpr uint64_t kWritten = 32 << 20;  // As q8_0, from nearly four times as many bytes.
  Shape shape = kTinyShape;
  shape.width = 4096;
  shape.layers = 1;
  const TinyModel model({.shape = shape});
  const TinyFolder folder(model, model.tensors.size());
  const TempFolder out;
  const uint64_t small_peak = run_program(convert(folder, out / "small.gguf")).peak_resident_bytes;
  REQUIRE(fs::remove(out / "small.gguf"));
  inflate_embedding(folder, "model-1.safetensors");

  Invocation large = convert(folder, out / "large.gguf");
  large.environment["ASAN_OPTIONS"] = "quarantine_size_mb=0";  // It would keep what is freed.
  Process process(large);
  const auto written = [&] {
    return files_in(out) == 0 ? 0 : fs::directory_iterator(out.path())->file_size();
  };
  for (int waits = 0; waits < 60000 && written() < kWritten; ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  process.send(SIGINT);
  const Outcome outcome = process.finish();
  CHECK_MESSAGE(outcome.status == 130, outcome.err);
  CHECK(outcome.peak_resident_bytes < small_peak + kWritten / 2);
  CHECK(files_in(out) == 0);
}

}  // namespace
}  // namespace shears
