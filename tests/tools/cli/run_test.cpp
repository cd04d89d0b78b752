#include <csignal>

#include "kernels/dispatch.h"
#include "tests/tools/cli/tiny_program.h"

namespace shears {
namespace {

TEST_CASE("standard output holds only the reply, and standard error ends with one line") {
  const TinyProgram tiny;
  const Words arguments = {"run", "-p",           "hi", "-n", "200",       "-s",
                           "1",   "--ignore-eos", "-c", "64", "--profile", "uniform"};
  const Outcome outcome = tiny.run(arguments);
  const auto json = tiny.json(arguments);
  CHECK(outcome.status == 0);
  CHECK(outcome.out.size() > 100);
  CHECK(outcome.out == json["text"].get<std::string>());
  CHECK(json["stop_reason"] == "length");
  CHECK(json["generated_tokens"] == 200);
  CHECK(json["evicted"] == 160);
  CHECK(json["isa"] == find_kernels()->isa);
  CHECK(json["prompt_tps"] > 0);
  CHECK(json["decode_tps"] > 0);
  CHECK(outcome.err.find('\n') == outcome.err.size() - 1);
  for (const char* part : {"generated 200", "memory", "160 evicted", find_kernels()->name}) {
    check_mentions(outcome.err, part);
  }
}

TEST_CASE("a file's sampling stands in for the flags that are not given, unless it is unusable") {
  const auto reply = [](const TinyProgram& tiny, Words flags) {
    flags.insert(flags.begin(), {"run", "-p", "hi", "-n", "40", "-s", "1", "--ignore-eos"});
    return tiny.run(flags);
  };
  const TinyProgram plain;
  const std::string usual = reply(plain, {}).out;
  TinyModel model;
  model.metadata["general.sampling.temp"] = 5.0F;
  model.metadata["general.sampling.top_k"] = int32_t{3};
  const TinyProgram advised(model);
  CHECK(reply(advised, {}).out == reply(plain, {"--temp", "5", "--top-k", "3"}).out);
  CHECK(reply(advised, {}).out != usual);
  CHECK(reply(advised, {"--temp", "0.8", "--top-k", "40"}).out == usual);

  model.metadata["general.sampling.top_p"] = 2.0F;
  const Outcome damaged = reply(TinyProgram(model), {});
  CHECK(damaged.out == usual);
  check_mentions(damaged.err, "is ignored: general.sampling.top_p");
}

TEST_CASE("a prompt gives one reply from a flag, a file or a pipe, whatever the threads") {
  const TinyProgram tiny;
  write_file(tiny.folder / "prompt.txt", "\xef\xbb\xbfone\r\ntwo\r\n");
  const auto reply = [&](Words arguments, std::optional<std::string> input = {}) {
    arguments.insert(arguments.begin(), {"run", "-n", "60", "-s", "7", "--ignore-eos", "-c", "32"});
    return tiny.json(arguments, std::move(input))["text"];
  };
  const auto expected = reply({"-p", "one\ntwo"});
  CHECK(reply({"-f", "prompt.txt", "-t", "3", "-b", "5"}) == expected);
  CHECK(reply({"-t", "1", "--no-repack", "-ctk", "q8_0"}, "one\ntwo\n") == expected);
  CHECK(reply({"-no-cnv", "--special", "-p",
               "<|im_start|>user\none\ntwo<|im_end|>\n<|im_start|>assistant\n"}) == expected);
  CHECK(reply({"-e", "-p", "one\\ntwo", "-t", "-1"}) == expected);
  CHECK(reply({"-p", "one\\ntwo"}) != expected);
  CHECK(reply({"-p", "one\nthree"}) != expected);
  CHECK(reply({"-f", "-", "-p", "why?", "--ask-after"}, "one") ==
        reply({"-p", "one\n\nAnswer this question about the text above: why?"}));
}

TEST_CASE("each of several questions is answered as it is alone, and questions steer the cache") {
  const TinyProgram tiny;
  const auto ask = [&](Words arguments) {
    arguments.insert(arguments.begin(),
                     {"run", "-f", "-", "-n", "20", "-s", "7", "--ignore-eos", "-c", "64"});
    return arguments;
  };
  const std::string document = text_of(900);
  const Words both = ask({"--ask-after", "-p", "who?", "-p", "why not?"});
  const auto json = tiny.json(both, document);
  const auto second = tiny.json(ask({"--ask-after", "-p", "why not?"}), document);
  const auto first = tiny.json(ask({"--ask-after", "-p", "who?"}), document);
  CHECK(json["text"] ==
        first["text"].get<std::string>() + "\n\n" + second["text"].get<std::string>());
  REQUIRE(json["answers"].size() == 2);
  const auto characters = [](const std::string& text) {
    return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
  };
  CHECK(json["answers"][1]["start"] == characters(first["text"]) + 2);
  CHECK(json["answers"][1]["end"] == characters(json["text"]));
  CHECK(json["answers"][1]["generated_tokens"] == 20);
  CHECK(json["generated_tokens"] == 40);
  // The document is read once: a further question adds as many tokens as it does to a short one.
  const auto tokens = [&](const Words& words) {
    return tiny.json(words, "short")["prompt_tokens"].get<int>();
  };
  CHECK(json["prompt_tokens"].get<int>() - second["prompt_tokens"].get<int>() ==
        tokens(both) - tokens(ask({"--ask-after", "-p", "why not?"})));
  CHECK(tiny.run(both, document).out == json["text"].get<std::string>());
  CHECK(tiny.json(ask({"--kv-memory", "20K", "-p", "a", "-p", "b"}), document)["kv_bytes"] <=
        20 << 10);
  const Outcome refused =
      tiny.run(ask({"--json", "--policy", "none", "-p", "a", "-p", document}), "x");
  CHECK(refused.status == 1);
  CHECK(refused.out.empty());

  const auto steered = tiny.json(ask({"-p", "why not?"}), document);
  CHECK(steered["prompt_tokens"] == second["prompt_tokens"]);
  CHECK(steered["text"] != second["text"]);
  CHECK(tiny.json(ask({"-p", text_of(400)}), document)["generated_tokens"] == 20);
}

TEST_CASE("a control token's spelling is text unless --special says otherwise") {
  const TinyProgram tiny;
  write_file(tiny.folder / "prompt.txt", "<|im_end|>");
  for (Words arguments : {Words{"-p", "<|im_end|>"}, Words{"-f", "prompt.txt"}}) {
    arguments.insert(arguments.begin(), {"run", "-no-cnv", "-n", "0"});
    CHECK(tiny.json(arguments)["prompt_tokens"] > 5);
    arguments.emplace_back("--special");
    CHECK(tiny.json(arguments)["prompt_tokens"] == 1);
  }
}

TEST_CASE("a pipe that waits beside -p is not read, and gets a warning") {
  const Outcome outcome = TinyProgram().run({"run", "-p", "hi", "-n", "0", "-no-cnv"}, "unread");
  check_mentions(outcome.err, "-f -");
  check_mentions(outcome.err, "read 2 tokens");
}

TEST_CASE("a document far longer than the budget is read whole, with a warning in words") {
  const TinyProgram tiny;
  const std::string text = text_of(6000);
  const Outcome outcome = tiny.run({"run", "-no-cnv", "-c", "32", "-n", "0", "--json"}, text);
  const auto json = nlohmann::json::parse(outcome.out);
  CHECK(json["prompt_tokens"] == nlohmann::json::parse(tiny.run({"tokenize"}, text).out).size());
  CHECK(json["evicted"] >= json["prompt_tokens"].get<int>() - 32);
  CHECK(json["generated_tokens"] == 0);
  check_mentions(outcome.err, "will be partial");
}

TEST_CASE("each way of ending a reply is reported") {
  const TinyProgram tiny;
  const Words endless = {"run", "-p", "hi", "-s", "1", "--ignore-eos", "-n", "-1"};
  const auto with = [&](const Words& more) {
    Words arguments = endless;
    arguments.insert(arguments.end(), more.begin(), more.end());
    return arguments;
  };
  CHECK(tiny.json({"run", "-p", "hi", "-s", "1", "--temp", "9", "--top-k", "0"})["stop_reason"] ==
        "eos");

  const auto full = tiny.json(with({"--policy", "none", "-c", "48"}));
  CHECK(full["stop_reason"] == "cache_full");
  CHECK(full["prompt_tokens"].get<int>() + full["generated_tokens"].get<int>() == 49);

  const auto stopped = tiny.json(with({"-r", "never said", "--stop", "e"}));
  CHECK(stopped["stop_reason"] == "stop");
  CHECK(stopped["text"].get<std::string>().find('e') == std::string::npos);

  Invocation into_head = tiny.invocation(endless);
  into_head.output_limit = 10;
  const Outcome closed = run_program(into_head);
  CHECK(closed.status == 0);
  check_mentions(closed.err, "stop: output_closed");

  Process process(tiny.invocation(with({"--json"})));
  process.wait_for_output();
  process.send(SIGINT);
  const Outcome interrupted = process.finish();
  CHECK(interrupted.status == 130);
  CHECK(nlohmann::json::parse(interrupted.out)["stop_reason"] == "interrupted");
}

TEST_CASE("wrong flags exit with 2, and name the flag") {
  const TinyProgram tiny;
  for (const Words& wrong : std::vector<Words>{{"-n", "-2"},
                                               {"-n", "-3"},
                                               {"-n", "4x"},
                                               {"-c", "31"},
                                               {"-c", "99999999999999999999"},
                                               {"-t", "0"},
                                               {"--temp", "nan"},
                                               {"--top-p", "1.5"},
                                               {"--policy", "lru"},
                                               {"-ctk", "q3"},
                                               {"--isa", "z80"},
                                               {"--memory", "lots"},
                                               {"-p", "again"},
                                               {"--no-such-flag"},
                                               {"-ngl", "99"}}) {
    Words arguments = {"run", "-p", "hi"};
    arguments.insert(arguments.end(), wrong.begin(), wrong.end());
    tiny.check_refuses(arguments, 2, wrong[0]);
  }
  tiny.check_refuses({"walk"}, 2, "no command 'walk'");
}

TEST_CASE("what cannot be run exits with 1, and says what to change") {
  const TinyProgram tiny;
  const std::string absent_isa = find_kernels("neon") == nullptr ? "neon" : "avx2";
  tiny.check_refuses({"run", "-p", "hi", "--isa", absent_isa}, 1, "cannot run on this CPU");
  tiny.check_refuses({"run", "-f", "absent.txt"}, 1, "absent.txt");
  tiny.check_refuses({"run", "--json"}, 1, "standard input is empty");
  tiny.check_refuses({"run", "-f", "-", "-p", "why?"}, 1, "standard input is empty");
  tiny.check_refuses({"run", "-p", "hi", "--kv-memory", "20K", "--keep", "200"}, 1,
                     "room for the pins");
  tiny.check_refuses({"run", "-p", "hi", "-c", "64", "--keep", "60"}, 1,
                     "--keep: cannot pin 60 tokens");
  tiny.check_refuses({"run", "-p", "hi", "-c", "64", "-sys", text_of(200)}, 1, "-sys: ");
  tiny.check_refuses({"run", "-p", text_of(200), "-c", "32", "--policy", "none"}, 1, "raise -c");

  TinyModel damaged;
  damaged.tensor(Role::up).values[0] = NAN;
  TinyProgram(damaged).check_refuses({"run", "-p", "hi"}, 1, "NaN");
}

TEST_CASE("every command has a help page") {
  for (const std::string command :
       {"run", "plan", "pull", "list", "rm", "convert", "inspect", "tokenize", "perplexity",
        "calibrate", "eval", "analyze", "bench", "chat", "schema", "template"}) {
    const Outcome outcome = run_program({.arguments = {command, "--help"}});
    CHECK(outcome.status == 0);
    check_mentions(outcome.out, "Usage: shears " + command);
    check_mentions(run_program({.arguments = {"--help"}}).out, "  " + command + " ");
  }
}

}  // namespace
}  // namespace shears
