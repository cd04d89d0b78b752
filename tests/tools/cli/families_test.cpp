// The commands, on a model of each family.
#include "tests/tools/cli/tiny_program.h"

namespace shears {
namespace {

TEST_CASE("each family is calibrated, planned, measured and run while it evicts") {
  for (const TinyOptions& family : tiny_families()) {
    CAPTURE(std::string(family.architecture->gguf_name));
    const TinyProgram tiny{TinyModel(family)};
    write_file(tiny.folder / "text", text_of(2000));
    const Outcome calibrated = tiny.run({"calibrate", "--tokens", "128"});
    REQUIRE_MESSAGE(calibrated.status == 0, calibrated.err);
    const auto plan = tiny.json({"plan", "-c", "48"});
    CHECK(plan["profile"] == "calibrated");
    CHECK(plan["mean_slots"] <= 48);
    CHECK(tiny.json({"plan", "--kv-memory", "20000"})["kv_bytes"] <= 20000);

    const auto kl = [&](const char* budget) {
      return tiny.json({"perplexity", "-f", "text", "--tokens", "200", "--kl", "-c", budget})["kl"]
          .get<double>();
    };
    CHECK(kl("256") < 0.002);
    CHECK(kl("32") > 0.002);
    CHECK(tiny.run({"analyze", "-f", "text", "--tokens", "128", "-c", "48", "--json"}).status == 0);

    const auto run = tiny.json({"run", "-p", "hi", "-c", "32", "-n", "300", "--ignore-eos"});
    CHECK(run["evicted"] > 200);
    CHECK(run["stop_reason"] ==
          (family.shape.has_learned_positions() ? "end_of_positions" : "length"));
  }
}

TEST_CASE("a plan names recurrent state, and does not count windows against the tokens held") {
  const TinyProgram qwen{TinyModel(tiny_family(kQwen35))};
  check_mentions(qwen.run({"plan"}).out, "Recurrent state");
  CHECK(qwen.json({"plan"})["recurrent_bytes"] > 0);
  CHECK(qwen.json({"plan"})["slots"][1].empty());
  CHECK(TinyProgram{TinyModel(tiny_family(kGemma4))}.json({"plan", "-c", "96"})["held_tokens"] >
        96);
}

TEST_CASE("the end of learned positions is explained, in a reply and in a prompt") {
  const TinyProgram tiny{TinyModel(tiny_family(kOpt))};
  check_mentions(tiny.run({"run", "-p", "hi", "--ignore-eos"}).err, "learned only 256 positions");
  check_mentions(tiny.run({"plan", "-c", "64"}).out, "until the model's learned positions end");
  write_file(tiny.folder / "text", text_of(2000));
  tiny.check_refuses({"run", "-f", "text"}, 1,
                     "too long: this model has learned only 256 positions");
  tiny.check_refuses({"perplexity", "-f", "text", "--tokens", "300"}, 1, "at most 256");
  CHECK(tiny.json({"perplexity", "-f", "text"})["scored"] == 128);
}

TEST_CASE("a template that cannot run gives way to the format that it resembles, with a warning") {
  TinyModel model;
  model.metadata["tokenizer.chat_template"] = std::string("<|im_start|>{% include 'more' %}");
  const Words words = {"run", "-p", "hi", "-n", "9", "-s", "7"};
  const Outcome outcome = TinyProgram(model).run(words);
  CHECK(outcome.out == TinyProgram().run(words).out);
  check_mentions(outcome.err, "the tag 'include' is not supported. It resembles chatml");
  check_mentions(TinyProgram(TinyModel({.chat_template = false})).run(words).err,
                 "has no chat template");
}

TEST_CASE("a chat template that cannot be used is an error that offers a name or raw text") {
  TinyModel model;
  model.metadata["tokenizer.chat_template"] = std::string("### Human: {{ text }}");
  const TinyProgram tiny(model);
  for (const char* offer : {"--chat-template NAME", "-no-cnv", "llama3"}) {
    tiny.check_refuses({"run", "-p", "hi"}, 1, offer);
  }
  tiny.check_refuses({"run", "-p", "hi", "--chat-template", "human"}, 2, "built in: chatml");
  const auto reply = [&](Words arguments) {
    arguments.insert(arguments.begin(), {"run", "-n", "30", "-s", "7", "--ignore-eos"});
    return tiny.json(arguments)["text"];
  };
  const std::string turns = "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n";
  CHECK(reply({"-p", "hi", "--chat-template", "qwen3"}) == reply({"-no-cnv", "-sp", "-p", turns}));
  CHECK(reply({"-p", "hi", "--chat-template", "qwen3", "--reasoning", "off"}) ==
        reply({"-no-cnv", "-sp", "-p", turns + "<think>\n\n</think>\n\n"}));
}

}  // namespace
}  // namespace shears
