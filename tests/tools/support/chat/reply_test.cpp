// Replies in each family's syntax: what their automaton takes, and what the parser makes of them.
#include <doctest/doctest.h>

#include "tests/support/automaton_texts.h"
#include "tests/support/random_calls.h"

namespace shears {
namespace {

using Thought = CallTrial::Thought;

const CallSyntax& syntax_named(std::string_view name) {
  return *std::ranges::find(call_syntaxes(), name, &CallSyntax::name);
}

void check_reply(const CallTrial& trial, const std::string& text, const std::string& outline) {
  INFO(text);
  CHECK(accepts_text(trial.automaton(), text));
  for (const size_t step : {size_t{1}, size_t{3}, SIZE_MAX}) {
    CHECK(CallTrial::outline_of(trial.parse(text, step)) == outline);
  }
}

// No walk would spell a raw string's closing quote by chance.
std::string random_reply(const CallTrial& trial, Random& random) {
  const Automaton automaton = trial.automaton();
  const std::string quote(trial.form.calls->arguments->quotes.close);
  std::string text;
  for (Automaton::State state = automaton.start();;) {
    const std::bitset<256> next = automaton.next_bytes(state);
    if (automaton.accepts(state) && (next.none() || random.next() % 2 == 0)) return text;
    REQUIRE_MESSAGE(next.any(), "a dead end after ", text);
    Automaton::State quoted = state;
    const bool closes = random.next() % 4 == 0 && automaton.advance(quoted, quote);
    const std::string more = closes ? quote : std::string(1, random_byte(next, random));
    automaton.advance(state, more);
    text += more;
  }
}

TEST_CASE("each family's calls come out as the same JSON") {
  const std::pair<const char*, const char*> written[] = {
      {"hermes",
       "<tool_call>\n{\"name\": \"get\", \"arguments\": {\"city\": \"Zü\\\"\", \"days\": "
       "2}}\n</"
       "tool_call>\n<tool_call>{\"name\":\"set\",\"arguments\":{\"on\":true,\"rows\":[{\"x\":null}]"
       "}}</tool_call>\n"},
      {"qwen3.5",
       "<tool_call>\n<function=get>\n<parameter=city>\nZü\"\n</parameter>\n<parameter=days>\n2\n</"
       "parameter>\n</function>\n</"
       "tool_call>\n<tool_call>\n<function=set>\n<parameter=on>\nTrue\n</"
       "parameter>\n<parameter=rows>\n[{\"x\": null}]\n</parameter>\n</function>\n</tool_call>"},
      {"gemma4",
       R"(<|tool_call>call:get{city:<|"|>Zü"<|"|>,days:2}<tool_call|><|tool_call>call:set{on:true,rows:[{x:None}]}<tool_call|>)"},
      {"lfm2",
       R"(<|tool_call_start|>[get(city="Zü\"", days=2), set(on=True, rows=[{"x": None}])]<|tool_call_end|>)"},
      {"ministral",
       R"([TOOL_CALLS]get[ARGS]{"city": "Zü\"", "days": 2}[TOOL_CALLS]set[ARGS]{"on": true, "rows": [{"x": null}]})"},
      {"mistral",
       R"([TOOL_CALLS] [{"name": "get", "arguments": {"city": "Zü\"", "days": 2}}, {"name": "set", "arguments": {"on": true, "rows": [{"x": null}]}}])"}};
  for (const auto& [name, calls] : written) {
    const CallTrial trial(syntax_named(name), Thought::may_open);
    const std::string outline =
        R"(|get{"city":"Zü\"","days":2}|set{"on":true,"rows":[{"x":null}]})";
    check_reply(trial, calls, "|" + outline);
    check_reply(trial, std::string("<think>\nHm <b>.\n</think>\n\nI will.\n") + calls,
                "Hm <b>.|I will." + outline);
    check_reply(trial, " a < b [c] \n", "| a < b [c] \n");
  }
}

TEST_CASE("a call must name a tool and fit its schema, and ends the reply") {
  const CallTrial trial(syntax_named("hermes"), Thought::none);
  const auto takes = [&](const std::string& name, const std::string& arguments,
                         const char* more = "") {
    return accepts_text(trial.automaton(), R"(Well. <tool_call>{"name": ")" + name +
                                               R"(", "arguments": )" + arguments + "}</tool_call>" +
                                               more);
  };
  CHECK(takes("get_all", "{}"));
  CHECK(!takes("get_al", "{}"));
  CHECK(!takes("get", "{}"));
  CHECK(!takes("get", R"({"city": "a", "days": 0})"));
  CHECK(!takes("get_all", "{}", "Done."));
  CHECK(!accepts_text(trial.automaton(), "<<tool_call>"));
}

TEST_CASE("the room that a thought takes does not grow with the tools") {
  const auto room_beside = [](const std::string& name) {
    ReplyDemands demands;
    demands.tools.push_back({name, &sample_tools()["get"], name});
    const CallSyntax& syntax = syntax_named("hermes");
    return CallTrial(syntax, Thought::may_open, demands).compiled.automaton.size() -
           CallTrial(syntax, Thought::none, demands).compiled.automaton.size();
  };
  CHECK(room_beside(std::string(60, 'x')) == room_beside("x"));
}

TEST_CASE("a required call leaves no room for text, and a single one none for a second") {
  const std::string call = "[TOOL_CALLS]get_all[ARGS]{}";
  const CallTrial trial(syntax_named("ministral"), Thought::is_open,
                        {.must_call = true, .may_call_several = false});
  check_reply(trial, "Not " + call + "</think>\n" + call, "Not " + call + "||get_all{}");
  const std::string refused[] = {"Hm", "</think>", "</think>Yes" + call, "</think>" + call + call};
  for (const std::string& text : refused)
    CHECK_MESSAGE(!accepts_text(trial.automaton(), text), text);
}

TEST_CASE("Llama's bare JSON is a call only at the start of its answer") {
  const CallTrial trial(syntax_named("llama3"), Thought::may_open);
  const std::string call = R"({"name": "get_all", "parameters": {}})";
  check_reply(trial, "<think>a</think> " + call, "a||get_all{}");
  check_reply(trial, R"(See {"name": "Ann"})", R"(|See {"name": "Ann"})");
  check_reply(trial, R"({"age": 3})", R"(|{"age": 3})");
  CHECK(!accepts_text(trial.automaton(), R"(<think>a</think> {"name": "Ann"})"));
}

TEST_CASE("beside a schema, a reply is a call or that JSON") {
  const auto schema =
      nlohmann::ordered_json::parse(R"({"type": "array", "items": {"type": "string"}})");
  const ReplyDemands demands{.schema = &schema, .schema_source = "format"};
  const CallTrial trial(syntax_named("ministral"), Thought::none, demands);
  check_reply(trial, R"(["[TOOL_CALLS]a["])", R"(|["[TOOL_CALLS]a["])");
  check_reply(trial, "[TOOL_CALLS]get_all[ARGS]{}", "||get_all{}");
  CHECK(!accepts_text(trial.automaton(), "Yes"));
  CHECK_THROWS_AS(CallTrial(syntax_named("llama3"), Thought::none, demands), Failure);
}

TEST_CASE("between tags, the schema says whether a value is a string") {
  const CallTrial trial(syntax_named("qwen3.5"), Thought::none);
  const auto check_value = [&](const std::string& name, const std::string& raw,
                               const std::string& json) {
    const std::string bare = name == "a b" ? "\"a b\"" : name;
    check_reply(trial,
                "<tool_call>\n<function=set>\n<parameter=on>\nfalse\n</parameter>\n<parameter=" +
                    bare + ">\n" + raw + "\n</parameter>\n</function>\n</tool_call>",
                R"(||set{"on":false,")" + name + "\":" + json + "}");
  };
  check_value("code", "12", R"("12")");
  check_value("a b", "12", "12");
  check_value("a b", "3", R"("3")");
  check_value("a b", " \n", R"(" \n")");
  check_value("Mode", "None", "null");
  check_value("Mode", "a\"b", R"("a\"b")");
}

TEST_CASE(
    "between tags, a value that is a string in one branch and a number in another is a string") {
  const auto parameters = nlohmann::ordered_json::parse(R"({"anyOf": [
      {"properties": {"a": {"const": "1"}, "b": {"const": "x"}}, "required": ["a", "b"]},
      {"properties": {"a": {"const": 1}, "b": {"const": "y"}}, "required": ["a", "b"]}]})");
  const CallTrial trial(syntax_named("qwen3.5"), Thought::none,
                        {.tools = {{"f", &parameters, "f"}}});
  const auto call = [](const std::string& b) {
    return "<tool_call>\n<function=f>\n<parameter=a>\n1\n</parameter>\n<parameter=b>\n" + b +
           "\n</parameter>\n</function>\n</tool_call>";
  };
  CHECK(!accepts_text(trial.automaton(), call("y")));
  check_reply(trial, call("x"), R"(||f{"a":"1","b":"x"})");
}

TEST_CASE("a call has begun before its name comes") {
  const CallTrial trial(syntax_named("hermes"), Thought::none);
  const auto is_within_call = [&](const std::string& text) {
    ReplyParser parser(trial.form);
    parser.push(text, /*last=*/true);
    return parser.is_within_call();
  };
  const std::string call = R"(<tool_call>{"name": "get_all", "arguments": {}}</tool_call>)";
  CHECK(!is_within_call("Hm"));
  CHECK(is_within_call("Hm <tool_call>"));
  CHECK(!is_within_call(call + "\n"));
  CHECK(is_within_call(call + "\n<tool_call>"));
}

TEST_CASE("a call that is cut off is not whole") {
  const CallTrial trial(syntax_named("gemma4"), Thought::none);
  CHECK(CallTrial::outline_of(trial.parse(R"(<|tool_call>call:get{city:<|"|>Os<|)")) ==
        R"(||get{"city":"Os...)");
  CHECK(CallTrial::outline_of(trial.parse("Hm <|tool_c")) == "|Hm <|tool_c");
}

TEST_CASE("every call that an automaton takes is valid, wherever its text is cut") {
  Random random(1);
  for (const CallSyntax& syntax : call_syntaxes()) {
    const CallTrial trial(syntax, Thought::none, {.must_call = true});
    for (int walk = 0; walk < 60; ++walk) {
      const std::string text = random_reply(trial, random);
      INFO(syntax.name, ": ", text);
      const Reply reply = trial.parse(text);
      REQUIRE(!reply.calls.empty());
      trial.check_calls(reply, text);
      CHECK(CallTrial::outline_of(trial.parse(text, 1 + text.size() / 40)) ==
            CallTrial::outline_of(reply));
    }
  }
}

}  // namespace
}  // namespace shears
