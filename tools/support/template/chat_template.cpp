#include "tools/support/template/chat_template.h"

#include "tools/support/files/characters.h"
#include "tools/support/template/interpreter.h"

namespace shears {
namespace {

using jinja::Value;

Value field_of(const Value& object, const char* name) {
  return object.find(Value::string(name)).value_or(Value::none());
}

Value with_field(const Value& object, const char* name, const Value& value) {
  std::vector<Value> items(object.items().begin(), object.items().end());
  items.insert(items.end(), {Value::string(name), value});
  return Value::dict(items);
}

// Templates take a string, where clients also send null or a list of parts.
Value content_of(const Value& message, const std::string& place) {
  Value content = field_of(message, "content");
  if (content.is_string()) return content;
  if (!content.is_array() && !content.is(Value::Type::none)) {
    throw Failure(place + ".content must be a string or an array");
  }
  std::string text;
  for (const Value& part : content.items()) {
    if (field_of(part, "type").text() != "text" || !field_of(part, "text").is_string()) {
      throw Failure(place + ".content has a part that is not text");
    }
    append_content_part(text, field_of(part, "text").text());
  }
  return Value::string(std::move(text));
}

// Templates take a call's arguments as an object, where clients send its JSON.
Value with_parsed_arguments(const Value& call, const std::string& place) {
  const Value function = field_of(call, "function");
  const Value arguments = field_of(function, "arguments");
  if (!arguments.is_string()) return call;
  const Value parsed =
      jinja::from_json(arguments.text().empty() ? "{}" : arguments.text(), place + "'s arguments");
  return with_field(call, "function", with_field(function, "arguments", parsed));
}

Value messages_of(const Value& request) {
  const Value given = field_of(request, "messages");
  if (!given.is_array() || !given.is_true())
    throw Failure("messages must be an array that is not empty");
  std::vector<Value> messages = given.iterate();
  for (size_t i = 0; i < messages.size(); ++i) {
    Value& message = messages[i];
    const std::string place = "messages[" + std::to_string(i) + "]";
    const Value role = field_of(message, "role");
    if (!role.is_string()) throw Failure(place + ".role must be a string");
    if (role.text() == "developer") message = with_field(message, "role", Value::string("system"));
    message = with_field(message, "content", content_of(message, place));
    if (const Value calls = field_of(message, "tool_calls"); calls.is_array()) {
      std::vector<Value> parsed = calls.iterate();
      for (Value& call : parsed) call = with_parsed_arguments(call, place);
      message = with_field(message, "tool_calls", Value::list(std::move(parsed)));
    }
  }
  return Value::list(std::move(messages));
}

}  // namespace

ChatTemplate::ChatTemplate(std::string source, std::string bos, std::string eos, std::time_t now)
    : source_(std::move(source)),
      tree_(jinja::parse(source_)),
      bos_(std::move(bos)),
      eos_(std::move(eos)),
      now_(now) {}

Value ChatTemplate::render_at(std::time_t now, const Value& request, bool reasoning,
                              uint64_t max_steps) const {
  const Value wants_reply = field_of(request, "add_generation_prompt");
  const std::pair<const char*, Value> given[] = {
      {"messages", messages_of(request)},
      {"tools", field_of(request, "tools")},
      {"documents", Value::none()},
      {"add_generation_prompt", Value::boolean(wants_reply != Value::boolean(false))},
      {"enable_thinking", Value::boolean(reasoning)},
      {"bos_token", Value::string(bos_)},
      {"eos_token", Value::string(eos_)}};
  std::vector<Value> variables;
  for (const auto& [name, value] : given)
    variables.insert(variables.end(), {Value::string(name), value});
  const Value more = field_of(request, "chat_template_kwargs");
  if (!more.is(Value::Type::dict) && !more.is(Value::Type::none)) {
    throw Failure("chat_template_kwargs must be an object");
  }
  variables.insert(variables.end(), more.items().begin(), more.items().end());
  return jinja::render(tree_, Value::dict(variables), now, max_steps);
}

std::string_view end_of_open_thought(std::string_view prompt) {
  if (prompt.ends_with("<think>\n")) return "\n</think>\n\n";
  return prompt.ends_with("<think>") ? "</think>" : "";
}

void append_content_part(std::string& text, std::string_view part) {
  const auto is_solid = [](char byte) { return kAsciiSpaces.find(byte) == kAsciiSpaces.npos; };
  if (!text.empty() && !part.empty() && is_solid(text.back()) && is_solid(part[0])) text += '\n';
  text += part;
}

}  // namespace shears
