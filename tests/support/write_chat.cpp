// Reads a JSON array of cases from standard input, each a `template` and its `requests`. For each
// it writes a JSON line: the `format` that it gets with and without reasoning, and every request's
// prompt, `rendered` by the interpreter, `streamed` in that format and `served`. A failure is an
// object.
#include <cstdio>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tools/support/chat/chat_writer.h"
#include "tools/support/chat/tool_turns.h"
#include "tools/support/program/failure.h"
#include "tools/support/template/probe.h"

namespace shears {
namespace {

using Json = nlohmann::ordered_json;

template <class Work>
Json or_failure(Work work) try {
  return work();
} catch (const Failure& failure) {
  return {{"failure", failure.what()}};
}

std::vector<SpokenTurn> turns_of(const Json& request) {
  std::vector<SpokenTurn> turns;
  for (const Json& message : request.at("messages")) {
    using enum Speaker;
    const Json& role = message.at("role");
    turns.push_back({role == "system" ? system
                     : role == "user" ? user
                                      : assistant,
                     message.at("content")});
  }
  return turns;
}

// As the server writes it: all of its text, and the part that is parsed for control tokens.
Json served_chat(const ChatWriter& writer, const Json& request, bool reasoning) {
  ChatRequest chat{.thinks = reasoning,
                   .opens_reply = request.value("add_generation_prompt", true)};
  if (request.contains("tools")) chat.tools = &request["tools"];
  for (const Json& message : request.at("messages")) {
    const std::array<Json, 4> roles{"system", "user", "assistant", "tool"};
    const auto role =
        static_cast<ChatRole>(std::ranges::find(roles, message.at("role")) - roles.begin());
    chat.messages.push_back({role,
                             message.at("content"),
                             message.value("reasoning_content", ""),
                             {},
                             message.value("tool_call_id", ""),
                             message.value("name", "")});
    for (const Json& call : message.value("tool_calls", Json::array())) {
      chat.messages.back().calls.push_back(
          {0, call["id"], call["function"]["name"], call["function"]["arguments"]});
    }
  }
  const Script script = writer.write(chat);
  std::string parsed;
  std::string roles;
  for (size_t i = 0; i < script.steps.size(); ++i) {
    const Script::Step step = script.steps[i];
    if (step.op == Script::Op::turn) roles += " sua"[step.argument];
    parsed += step.argument == SHEARS_MARKUP || step.argument == SHEARS_SPECIAL
                  ? script.text_of(i, i + 1)
                  : " ";
  }
  Json served{{"text", script.text}, {"parsed", parsed}, {"roles", roles}};
  // If it ends with the result of one call: the same in parts, as a chat of the C API writes it.
  if (const size_t size = chat.messages.size();
      chat.messages.back().role == ChatRole::tool && chat.messages[size - 2].calls.size() == 1) {
    ChatRequest start = chat;
    start.messages.resize(size - 3);
    served["opening"] = write_tool_opening(writer, start).text;
    served["results"] = write_tool_results(writer, start, chat.messages[size - 2].calls,
                                           {&chat.messages.back().content, 1})
                            .text;
  }
  return served;
}

Json write_chats(const Json& given) {
  constexpr std::time_t kFifthOfMarch2025 = 1'741'132'800;
  const ChatTemplate jinja(given.at("template"), "<s>", "</s>", kFifthOfMarch2025);
  const bool reasoning = given.at("reasoning");
  std::optional<ProbedFormat> probed;
  Json result = {{"is_checked", is_checked_template(jinja.source())}, {"chats", Json::array()}};
  result["format"] = or_failure([&]() -> Json {
    probed.emplace(jinja, reasoning);
    return {{"name", probed->format().name}, {"difference", probed->difference()}};
  });
  std::optional<ChatWriter> writer;
  result["calls"] = or_failure([&]() -> Json {
    writer.emplace(ChatWriter::Source{jinja.source(), jinja.bos(), jinja.eos()});
    return writer->template_has_tools() ? writer->call_syntax().name : "";
  });
  for (const Json& request : given.at("requests")) {
    const auto serve = [&] { return writer ? served_chat(*writer, request, reasoning) : Json(); };
    const auto render = [&] {
      return Json(jinja.render(jinja::from_json(request.dump(), "it"), reasoning));
    };
    result["chats"].push_back(
        {{"rendered", or_failure(render)},
         {"served", or_failure(serve)},
         {"streamed", probed ? streamed_chat(probed->format(), jinja, turns_of(request)) : ""}});
  }
  return result;
}

}  // namespace
}  // namespace shears

int main() try {
  using namespace shears;
  for (const Json& given : Json::parse(std::cin)) {
    std::puts(or_failure([&] { return write_chats(given); }).dump().c_str());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
