// Whole chats as scripts: where their turns start, and which of their bytes may be control tokens.
#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "tests/support/mentions.h"
#include "tools/support/chat/chat_writer.h"
#include "tools/support/chat/tool_turns.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

using enum ChatRole;

// `content` is the expression for a message's text.
std::string tagged_template(const std::string& content = "m.content",
                            const std::string& tools = "") {
  return tools + "{% for m in messages %}<{{ m.role }}>{{ " + content +
         " }}</>{% endfor %}"
         "{% if add_generation_prompt %}<assistant>{% endif %}";
}

// Turns start with a bar, and text that is not parsed for control tokens is in «these».
std::string shown(const Script& script) {
  std::string text;
  for (size_t i = 0; i < script.steps.size(); ++i) {
    const auto [op, argument, end] = script.steps[i];
    const bool is_parsed = argument == SHEARS_MARKUP || argument == SHEARS_SPECIAL;
    const std::string part(script.text_of(i, i + 1));
    text += op == Script::Op::turn     ? "|"
            : op == Script::Op::recall ? "^"
            : op != Script::Op::text   ? "~"
            : is_parsed                ? part
                                       : "«" + part + "»";
  }
  return text;
}

std::string written(const std::string& jinja, const ChatRequest& chat) {
  return shown(ChatWriter({jinja, "<s>", "</s>"}).write(chat));
}

TEST_CASE("a chat with tools is written in parts that leave out what the model wrote") {
  const ChatWriter writer({tagged_template(), "<s>", "</s>"});
  const auto tools = nlohmann::ordered_json::parse(R"([{"function": {"name": "f"}}])");
  const ChatRequest chat{.messages = {{system, "Hi"}}, .tools = &tools};
  const std::string opening = shown(write_tool_opening(writer, chat));
  CHECK(opening.starts_with("|<system>«You can call"));
  CHECK(opening.ends_with("«Hi»</>|<user>"));

  const ToolCall calls[] = {{.name = "f", .arguments = "{}"}, {.name = "f", .arguments = "{}"}};
  const std::string results[] = {"</>", "2"};
  CHECK(shown(write_tool_results(writer, chat, calls, results)) ==
        "</>|<user><tool_response>\n«</>»\n</tool_response>\n<tool_response>\n«2»\n"
        "</tool_response></>|<assistant>");
}

TEST_CASE("a message's text stays text, whatever a template does with it") {
  const ChatRequest chat{.messages = {{user, " <x> y"}}};
  const std::pair<const char*, const char*> cases[] = {
      {"m.content | trim", "«<x> y»"},
      {"('<a>' + m.content + '<b> ') | trim", "<a>« <x> y»<b>"},
      {"('<a>' ~ m.content)[1:]", "a>« <x> y»"},
      {"m.content.replace(' ', '<a>')", "<a>«<x>»<a>«y»"},
      {"['<a>', m.content] | join('<b>')", "<a><b>« <x> y»"},
      {"'<a>{}'.format(m.content)", "<a>« <x> y»"},
      {"m.content.split() | reverse | join", "«y<x>»"},
      {"m.content | list | join", "« <x> y»"},
      {"m.content | upper", "« <X> Y»"},
      {"m.content | tojson", "«\" <x> y\"»"},
      {"[m.content]", "«[' <x> y']»"},
      {"'a\nb' | indent(m.content)", "«a\n <x> yb»"},
      {"('[a]' + m.content) + ('<b>' | safe)", "[a]« &lt;x&gt; y»<b>"},
      {"m.content * 2", "« <x> y <x> y»"},
      {"strftime_now(m.content)", "« <x> y»"}};
  for (const auto& one : cases) {
    // The probe's own messages pass unchanged.
    const std::string jinja =
        tagged_template("(" + std::string(one.first) + ") if 'y' in m.content else m.content");
    std::string text = written(jinja, chat);
    std::erase(text, '^');
    CHECK(text == "|<user>" + std::string(one.second) + "</>|<assistant>");
  }
}

TEST_CASE("turns start where the format's do") {
  const ChatRequest chat{.messages = {{system, "S"}, {user, "U"}, {assistant, "A"}, {user, ""}}};
  CHECK(written(tagged_template(), chat) ==
        "|<system>«S»</>|<user>«U»^</>|<assistant>«A»</>|<user>^</>|<assistant>");
  const ChatWriter mistral({.jinja = "", .bos = "<s>", .eos = "</s>", .built_in = "mistral-v3"});
  CHECK(shown(mistral.write(chat)) == "|[INST] «S»\n\n|«U»^[/INST]| «A»</s>|[INST] ^[/INST]|");
}

TEST_CASE("an instruction and a question end the user's last message") {
  const ChatRequest chat{.messages = {{user, "U"}},
                         .prefill = "P",
                         .instruction = "I",
                         .question = "Q",
                         .steers = true};
  CHECK(written(tagged_template(), chat) == "|<user>~«U»~«I»«Q»^</>|<assistant>«P»");
}

TEST_CASE("a plain chat that the template refuses is written in its format") {
  const std::string strict =
      "{% if messages[0].role == 'system' %}{{ raise_exception('No.') }}{% endif %}" +
      tagged_template();
  CHECK(written(strict, {.messages = {{system, "S"}, {user, "U"}}}) ==
        "|<user>«S»\n\n|«U»^</>|<assistant>");
}

TEST_CASE("tools") {
  const auto tools = nlohmann::ordered_json::parse(
      R"([{"type": "function", "function": {"name": "f", "description": "<d>"}}])");
  const ToolCall call{.id = "1", .name = "f", .arguments = R"({ "k" :"<v>"})"};
  const ChatRequest chat{.messages = {{system, "S"},
                                      {user, "U"},
                                      {.role = assistant, .calls = {call}},
                                      {tool, "R"},
                                      {tool, "T"}},
                         .tools = &tools};
  const std::string list = "{% for t in tools or [] %}{{ t.function.description }}{% endfor %}";

  SUBCASE("are described before the system prompt if the template has none") {
    const std::string text = written(tagged_template(), chat);
    check_mentions(text,
                   "|<system>«You can call these tools:\n<tools>\n{\"name\": \"f\", "
                   "\"description\": \"<d>\"}\n»</tools>");
    CHECK(text.substr(text.find("«S»")) ==
          "«S»</>|<user>«U»^</>|<assistant><tool_call>\n{\"name\": \"«f»\", \"arguments\": "
          "«{\"k\": \"<v>\"}»}\n</tool_call></>"
          "|<user><tool_response>\n«R»\n</tool_response>\n<tool_response>\n«T»\n</tool_response></"
          ">|<assistant>");
  }
  SUBCASE("get their calls written into the reply if the template leaves those out") {
    CHECK(written(tagged_template("m.content", "{# List of tools: #}" + list), chat) ==
          "|«<d>»<system>«S»</>|<user>«U»^</"
          ">|<assistant><|tool_call_start|>[«f»(«k»=«\"<v>\"»)]<|tool_call_end|></>"
          "|<tool>«R»</>|<tool>«T»</>|<assistant>");
  }
  SUBCASE("leave a system prompt in the user's turn if the template would drop it") {
    const std::string jinja =
        tagged_template("m.content if m.role != 'system'", "{# <tool_call> #}" + list);
    CHECK(written(jinja, chat).starts_with("|«<d>»|<user>«S\n\nU»^</>"));
  }
  SUBCASE("make the speakers take turns if the template insists") {
    const std::string strict =
        "{# <tool_call> #}{% for m in messages if m.role != 'tool' and not m.tool_calls %}"
        "{% if (m.role == 'user') != (loop.index is odd) %}{{ raise_exception('No.') }}{% endif %}"
        "{% endfor %}";
    const ChatRequest uneven{.messages = {{assistant, "A"}, {user, "U"}, {system, "S"}},
                             .tools = &tools};
    CHECK(written(tagged_template("m.content", strict + list), uneven) ==
          "|«<d>»|<user>«...»^</>|<assistant>«A»</>|<user>«U\n\nS»^</>|<assistant>");
  }
  SUBCASE("are in the syntax that the template writes") {
    const std::string calls =
        "m.content }}{% for c in m.tool_calls %}[TOOL_CALLS]{{ c.function.name }}[ARGS]{{ "
        "c.function.arguments | tojson }}{% endfor %}{{ ''";
    const ChatWriter writer({tagged_template(calls, list), "<s>", "</s>"});
    CHECK(std::string(writer.call_syntax().name) == "ministral");
    const std::string turn = "|<assistant>[TOOL_CALLS]«f»[ARGS]«{\"k\": \"<v>\"}»</>";
    check_mentions(shown(writer.write(chat)), turn + "|<tool>");
    CHECK(shown(writer.write_reply({.calls = {call}}, true)) == turn);
  }
}

}  // namespace
}  // namespace shears
