#include <doctest/doctest.h>

#include <algorithm>
#include <string>

#include "tests/support/mentions.h"
#include "tests/support/run_program.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tiny_model.h"
#include "tools/support/files/json.h"

namespace shears {
namespace {

using namespace std::string_literals;

std::string inspect(const TinyModel& model, bool json = false) {
  const TempFolder folder;
  model.save(folder / "tiny.gguf");
  Invocation invocation{.arguments = {"inspect", folder / "tiny.gguf"}};
  if (json) invocation.arguments = {"inspect", "--json", "-m", folder / "tiny.gguf"};
  const Outcome outcome = run_program(invocation);
  CHECK(outcome.status == 0);
  return outcome.out;
}

TEST_CASE("inspect lists metadata and tensors, as text and as JSON") {
  const TinyModel model({.type = WeightType::q8_0});
  const std::string text = inspect(model);
  check_mentions(text, R"(301 of string ["<|endoftext|>", "<|im_start|>", )");
  check_mentions(text, "[96, 64]");
  check_mentions(text, "81024 parameters in 20 tensors: 5 f32, 15 q8_0\nShears can run it.\n");

  const JsonValue report = JsonValue::parse(inspect(model, true), "the output");
  CHECK(report["runnable"].boolean(false));
  CHECK(report["parameters"].integer() == 81024);
  CHECK(report["file_bytes"].integer() == model.bytes().size());
  CHECK(report["metadata"]["llama.block_count"].integer() == 2);
  CHECK(report["metadata"]["tokenizer.ggml.tokens"]["length"].integer() == 301);
  const JsonValue embedding = report["tensors"].elements().at(0);
  CHECK(embedding["name"].string() == "token_embd.weight");
  CHECK(embedding["type"].string() == "q8_0");
  CHECK(embedding["shape"].elements().at(1).integer() == 301);
  CHECK(embedding["bytes"].integer() == 301 * 2 * 34);
}

TEST_CASE("inspect shows a file that cannot run, and says why") {
  TinyModel model;
  model.metadata["tokenizer.ggml.pre"] = "falcon"s;
  check_mentions(inspect(model), "cannot run it: the pre-tokenizer 'falcon'");
  model.metadata["general.architecture"] = "mamba"s;
  check_mentions(inspect(model), "blk.1.ffn_down.weight");
  check_mentions(JsonValue::parse(inspect(model, true), "the output")["problem"].string(),
                 "'mamba'");
}

TEST_CASE("no string in a file reaches the terminal raw") {
  const std::string hostile = "\x1b[2J\r\x7f\xc2\x9b\xff";
  TinyModel model;
  model.metadata["general.architecture"] = hostile;
  model.metadata[hostile] = std::vector{hostile};
  model.tensors[0].name = hostile;
  for (const bool json : {false, true}) {
    CHECK(std::ranges::all_of(inspect(model, json),
                              [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }));
  }
}

TEST_CASE("inspect fails on a file that is not GGUF") {
  const TempFolder folder;
  write_file(folder / "a.gguf", "<html>");
  const Outcome outcome = run_program({.arguments = {"inspect", folder / "a.gguf"}});
  CHECK(outcome.status == 1);
  CHECK(outcome.out.empty());
  check_mentions(outcome.err, "a.gguf: this is an HTML");
  CHECK(run_program({.arguments = {"inspect", "a.gguf", "-m", "b.gguf"}}).status == 2);
}

}  // namespace
}  // namespace shears
