// Tools with many kinds of arguments, and a check of any reply that their automaton takes.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "runtime/text/automaton.h"
#include "tests/support/trial.h"
#include "tools/support/chat/reply_parser.h"
#include "tools/support/files/characters.h"
#include "tools/support/program/failure.h"

namespace shears {

inline const nlohmann::ordered_json& sample_tools() {
  static const auto tools = nlohmann::ordered_json::parse(R"({
    "get": {"properties": {"city": {"type": "string"}, "days": {"type": "integer", "minimum": 1}},
            "required": ["city"]},
    "get_all": {"type": "object", "properties": {}},
    "set": {"properties": {
      "on": {"type": "boolean"},
      "Mode": {"enum": ["a\"b", "null", 3, null, [1]]},
      "code": {"type": "string", "pattern": "^[0-9]{2}$"},
      "a b": {"anyOf": [{"type": "string", "maxLength": 3}, {"type": "integer", "minimum": 10}]},
      "rows": {"type": "array", "maxItems": 2, "items": {
        "properties": {"x": {"type": ["string", "null"]}}, "required": ["x"]}},
      "tags": {"type": "object", "additionalProperties": {"type": "number"}}},
      "required": ["on"]}})");
  return tools;
}

// With all that it needs to hold replies to those tools, and to take them apart.
struct CallTrial {
  enum class Thought : uint8_t { none, may_open, is_open };

  CallTrial(const CallSyntax& syntax, Thought thought, ReplyDemands demands = {})
      : form{.thought = thought == Thought::none ? nullptr : thought_syntaxes().data(),
             .starts_in_thought = thought == Thought::is_open,
             .calls = &syntax} {
    for (auto tool = sample_tools().begin(); tool != sample_tools().end(); ++tool) {
      demands.tools.push_back({tool.key(), &*tool, tool.key()});
      schemas.emplace(tool.key(), compile_schema(tool->dump(), tool.key()));
    }
    compiled = compile_reply(demands, form);
  }

  Automaton automaton() const { return unwrap(Automaton::parse(compiled.automaton)); }

  // Gives it in pieces of about `step` bytes.
  Reply parse(std::string_view text, size_t step = SIZE_MAX) const {
    ReplyParser parser(form);
    Reply reply;
    while (!text.empty()) {
      size_t size = std::min(step, text.size());
      while (size < text.size() && is_utf8_continuation(text[size])) ++size;
      reply.append(parser.push(text.substr(0, size)));
      text.remove_prefix(size);
    }
    reply.append(parser.push("", /*last=*/true));
    return reply;
  }

  // The ids are random, so they are left out.
  static std::string outline_of(const Reply& reply) {
    std::string text = reply.reasoning + "|" + reply.content;
    for (const ToolCall& call : reply.calls)
      text += "|" + call.name + call.arguments + (call.is_whole ? "" : "...");
    return text;
  }

  // Throws unless each call of a text that the automaton accepts is whole, and fits its schema.
  void check_calls(const Reply& reply, const std::string& text) const {
    for (const ToolCall& call : reply.calls) {
      expect(call.is_whole && schemas.contains(call.name), "a call is whole, and of a tool", text);
      // A notation may sort the members, and a schema's automaton takes them in the schema's order.
      auto given = nlohmann::ordered_json::parse(call.arguments);
      auto ordered = nlohmann::ordered_json::object();
      const auto& properties = sample_tools()[call.name]["properties"];
      for (auto member = properties.begin(); member != properties.end(); ++member) {
        if (given.contains(member.key())) ordered[member.key()] = given[member.key()];
      }
      expect(ordered.size() == given.size(), "each argument is known", text);
      if (ordered.contains("tags"))
        ordered["tags"] = nlohmann::ordered_json::object();  // A real is respelled.
      const Automaton own = unwrap(Automaton::parse(schemas.at(call.name).automaton));
      std::string json = ordered.dump();
      // The model may escape a control character that dump() leaves raw.
      std::ranges::replace(json, '\x7f', '?');
      for (size_t at = 0; (at = json.find('\xc2', at)) != json.npos;) json.replace(at, 2, "?");
      Automaton::State state = own.start();
      expect(own.advance(state, json) && own.accepts(state), "the arguments fit", text);
    }
  }

  ReplyForm form;
  Schema compiled;
  std::map<std::string, Schema> schemas;
};

}  // namespace shears
