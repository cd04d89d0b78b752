#include "tools/support/chat/chat_writer.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "tools/support/files/characters.h"
#include "tools/support/files/digest.h"
#include "tools/support/files/json.h"
#include "tools/support/program/limits.h"
#include "tools/support/template/interpreter.h"

namespace shears {
namespace {

using Json = nlohmann::ordered_json;
using jinja::StringBuilder;
using jinja::Value;

constexpr ChatPart kDefinitions{ChatPart::kNoMessage, ChatPart::added};

// For a model whose template has no tools. The system prompt follows, since its end often changes.
constexpr std::string_view kBeforeTools = "You can call these tools:\n<tools>\n";
constexpr std::string_view kAfterTools =
    "</tools>\nIf a tool is needed, reply with its name and arguments as JSON, in this form:\n"
    "<tool_call>\n{\"name\": \"NAME\", \"arguments\": {\"KEY\": \"VALUE\"}}\n</tool_call>\n"
    "Its result then comes within <tool_response> tags. If no tool is needed, reply in words.";

// Templates need an object. A client may send back a call that was cut off.
Json arguments_of(const ToolCall& call) {
  if (call.arguments.empty() || call.arguments == "null") return Json::object();
  const bool is_object = trimmed(call.arguments).starts_with('{') && Json::accept(call.arguments);
  if (!is_object) return {{"arguments", call.arguments}};
  return parse_ordered_json(call.arguments,
                            std::string("the arguments of ") + Printable(call.name).c_str());
}

Value dict_of(std::initializer_list<std::pair<const char*, Value>> members) {
  std::vector<Value> items;
  for (const auto& [name, value] : members) {
    if (!value.is_missing()) items.insert(items.end(), {Value::string(name), value});
  }
  return Value::of(Value::Type::dict, std::move(items));
}

// These three change a chat that a template has refused, and return whether anything changed.

bool give_later_system_messages_to_the_user(std::vector<ChatMessage>& messages) {
  bool has_later = false;
  for (ChatMessage& message : std::span(messages).subspan(1)) {
    has_later = has_later || message.role == ChatRole::system;
    if (message.role == ChatRole::system) message.role = ChatRole::user;
  }
  return has_later;
}

// As Mistral's templates ask: questions and answers take turns, calls and results aside, no answer
// is empty, and an id has nine characters.
bool make_turns_alternate(std::vector<ChatMessage>& messages, bool has_short_ids) {
  constexpr const char* kFiller = "...";
  bool has_changed = false;
  const auto mend_id = [&](std::string& id) {
    if (!has_short_ids || id.size() == 9) return;
    id = hash_of_bytes(id, HashKind::sha256).substr(0, 9);
    has_changed = true;
  };
  std::vector<ChatMessage> mended;
  ChatRole due = ChatRole::user;
  for (ChatMessage& message : messages) {
    for (ToolCall& call : message.calls) mend_id(call.id);
    if (message.role == ChatRole::tool) mend_id(message.call_id);
    const bool is_answer = message.role == ChatRole::assistant && message.calls.empty();
    if (is_answer && message.content.empty()) {
      message.content = kFiller;
      has_changed = true;
    }
    if (is_answer || message.role == ChatRole::user) {
      has_changed = has_changed || message.role != due;
      if (message.role != due && !mended.empty() && mended.back().role == message.role) {
        mended.back().content += "\n\n" + message.content;
        continue;
      }
      if (message.role != due) mended.push_back({due, kFiller});
      due = is_answer ? ChatRole::user : ChatRole::assistant;
    }
    mended.push_back(std::move(message));
  }
  messages = std::move(mended);
  return has_changed;
}

bool give_the_system_prompt_to_the_user(std::vector<ChatMessage>& messages) {
  if (messages.size() < 2 || messages[0].role != ChatRole::system ||
      messages[1].role != ChatRole::user)
    return false;
  messages[1].content.insert(0, messages[0].content + "\n\n");
  messages.erase(messages.begin());
  return true;
}

// Templates differ in these, within one syntax.
std::string without_spaces_or_quotes(std::string text) {
  std::erase_if(
      text, [](char byte) { return byte == ' ' || byte == '\n' || byte == '"' || byte == '\''; });
  return text;
}

}  // namespace

// One chat on its way to a text. What the template cannot write of tools becomes part of the
// messages.
class ChatWriter::Draft {
 public:
  Draft(const ChatWriter& writer, const ChatRequest& chat, size_t max_values)
      : writer_(writer), chat_(chat), values_left_(max_values) {
    const bool describes_tools = chat.tools != nullptr && !writer.has_tools_;
    if (describes_tools) describe_tools();
    const auto is_question = [](const ChatMessage& one) { return one.role == ChatRole::user; };
    const auto last = std::find_if(chat.messages.rbegin(), chat.messages.rend(), is_question);
    for (const ChatMessage& message : chat.messages) {
      add(message, describes_tools && &message == chat.messages.data());
      if (last != chat.messages.rend() && &message == &*last) end_question();
    }
  }

  // Whether a chat format can write all of it.
  bool is_plain() const {
    const auto has_tool = [](const Entry& entry) {
      return entry.message != nullptr &&
             (entry.message->role == ChatRole::tool || !entry.message->calls.empty());
    };
    return chat_.variables == nullptr &&
           !(writer_.has_tools_ &&
             (chat_.tools != nullptr || std::ranges::any_of(entries_, has_tool)));
  }

  // A blank system prompt leaves the model's own out, which only a format can do.
  bool has_blank_system() const {
    return roles_[0] == ChatRole::system && entries_[0].content.text().empty();
  }

  Value by_template(std::time_t now) {
    std::vector<Value> messages;
    for (uint32_t i = 0; i < entries_.size(); ++i) messages.push_back(message_value(i));
    const auto given = [&](const Json* json) {
      return json == nullptr ? Value() : value_of(*json, kDefinitions);
    };
    const Value request = dict_of({{"messages", Value::list(std::move(messages))},
                                   {"tools", given(writer_.has_tools_ ? chat_.tools : nullptr)},
                                   {"chat_template_kwargs", given(chat_.variables)},
                                   {"add_generation_prompt", Value::boolean(chat_.opens_reply)}});
    return writer_.template_->render_at(now, request, chat_.thinks);
  }

  bool lacks_a_message(const Value& text) const {
    std::vector<bool> is_there(entries_.size());
    for (const jinja::Span& span : text.spans()) {
      if (const uint32_t message = ChatPart::of(span.origin).message;
          message != ChatPart::kNoMessage)
        is_there[message] = true;
    }
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (!is_there[i] && roles_[i] != ChatRole::assistant &&
          !trimmed(entries_[i].content.text()).empty())
        return true;
    }
    return false;
  }

  StringBuilder by_format(const FormatWriter& format) {
    std::vector<SpokenTurn> turns;
    turns.reserve(entries_.size());
    for (size_t i = 0; i < entries_.size(); ++i) {
      const StringBuilder content = std::move(entries_[i].content);
      const Speaker speaker = roles_[i] == ChatRole::system      ? Speaker::system
                              : roles_[i] == ChatRole::assistant ? Speaker::assistant
                                                                 : Speaker::user;
      turns.push_back({speaker, content.text(), {content.spans().begin(), content.spans().end()}});
    }
    return format.write(turns, chat_.opens_reply);
  }

  std::span<const ChatRole> roles() const { return roles_; }

 private:
  struct Entry {
    const ChatMessage* message;  // Null for a system prompt that has only tools.
    StringBuilder content{/*is_bounded=*/false};
  };

  StringBuilder& open(ChatRole role, const ChatMessage* message) {
    roles_.push_back(role);
    return entries_.emplace_back(Entry{message}).content;
  }
  jinja::Origin origin(ChatPart::Kind kind = ChatPart::content) const {
    return ChatPart{static_cast<uint32_t>(entries_.size() - 1), kind}.origin();
  }

  void describe_tools() {
    StringBuilder& text = open(ChatRole::system, nullptr);
    text.append(kBeforeTools, origin(ChatPart::added));
    for (const Json& tool : *chat_.tools) {
      text.append(jinja::to_json(value_of(tool["function"], kDefinitions), {}) + "\n",
                  origin(ChatPart::added));
    }
    // Its tags are markup, so that they are the tokens that the model writes.
    text.append(kAfterTools);
  }

  void add(const ChatMessage& message, bool follows_tools) {
    const bool wraps_result = message.role == ChatRole::tool && !writer_.has_tools_;
    const bool joins = (follows_tools && message.role == ChatRole::system) ||
                       (wraps_result && !roles_.empty() && roles_.back() == ChatRole::tool);
    StringBuilder& text = joins ? entries_.back().content : open(message.role, &message);
    if (joins && (wraps_result || !message.content.empty()))
      text.append(wraps_result ? "\n" : "\n\n");
    if (wraps_result) text.append("<tool_response>\n");
    text.append(message.content, origin());
    if (wraps_result) text.append("\n</tool_response>");
    if (message.calls.empty() || writer_.writes_calls_) return;

    if (!message.content.empty()) text.append("\n");
    for (const ToolCall& call : message.calls) {
      const Json arguments = arguments_of(call);
      charge_for(arguments);
      write_call(*writer_.calls_, &call == message.calls.data(), call.name, arguments, origin(),
                 text);
    }
    text.append(writer_.calls_->close);
  }

  void end_question() {
    StringBuilder& text = entries_.back().content;
    if (!chat_.instruction.empty()) text.append(chat_.instruction, origin(ChatPart::added));
    if (!chat_.question.empty()) text.append(chat_.question, origin(ChatPart::question));
  }

  Value message_value(uint32_t index) {
    constexpr const char* kRoles[] = {"system", "user", "assistant", "tool"};
    constexpr size_t kValuesOfAMessage = 12;
    charge(kValuesOfAMessage);
    const ChatPart part{index};
    const auto text = [&](const std::string& given) {
      return given.empty() ? Value() : Value::string_from(part.origin(), given);
    };
    const ChatMessage none{ChatRole::system};
    const ChatMessage& message =
        entries_[index].message == nullptr ? none : *entries_[index].message;
    std::vector<Value> calls;
    for (const ToolCall& call : writer_.writes_calls_ ? message.calls : none.calls) {
      charge(kValuesOfAMessage);
      const Value function =
          dict_of({{"name", text(call.name)}, {"arguments", value_of(arguments_of(call), part)}});
      calls.push_back(dict_of(
          {{"id", text(call.id)}, {"type", Value::string("function")}, {"function", function}}));
    }
    const ChatRole role =
        roles_[index] == ChatRole::tool && !writer_.has_tools_ ? ChatRole::user : roles_[index];
    return dict_of({{"role", Value::string(kRoles[static_cast<size_t>(role)])},
                    {"content", StringBuilder(entries_[index].content).finish()},
                    {"reasoning_content", text(message.reasoning)},
                    {"tool_calls", calls.empty() ? Value() : Value::list(std::move(calls))},
                    {"tool_call_id", text(message.call_id)},
                    {"name", text(message.tool)}});
  }

  Value value_of(const Json& json, ChatPart part) {
    charge_for(json);
    return jinja::from_json(json, part.origin());
  }

  // A deep value counts for more, since a template may indent it.
  void charge_for(const Json& json, size_t depth = 0) {
    charge((json.is_object() ? json.size() : 0) + 1 + depth / 4);
    if (!json.is_structured()) return;
    for (const Json& part : json) charge_for(part, depth + 1);
  }

  void charge(size_t values) {
    if (values > values_left_) {
      throw Failure("the messages, tools and calls have more than the " +
                    std::to_string(limits::kChatValues) + " values that a template may be given");
    }
    values_left_ -= values;
  }

  const ChatWriter& writer_;
  const ChatRequest& chat_;
  size_t values_left_;
  std::vector<Entry> entries_;
  std::vector<ChatRole> roles_;
};

ChatWriter::ChatWriter(Source source) : source_(std::move(source)), calls_(call_syntaxes().data()) {
  if (source_.built_in.empty()) template_.emplace(source_.jinja, source_.bos, source_.eos);
  for (const bool thinks : {false, true}) {
    formats_[thinks ? 1 : 0] =
        template_ ? &probed_.emplace_back(*template_, thinks, source_.is_the_models).format()
                  : unwrap(choose_chat_format("", {.name = source_.built_in, .reasoning = thinks}));
  }
  find_thought_syntax();
  if (template_) find_call_syntax();
}

void ChatWriter::find_thought_syntax() {
  const std::string known =
      (template_ ? source_.jinja : "") + formats_[0]->assistant.open + formats_[0]->reply;
  for (const ThoughtSyntax& syntax : thought_syntaxes()) {
    const auto has = [&](std::string_view marker) { return known.find(marker) != known.npos; };
    if (thought_ == nullptr && (has(syntax.open) || has(syntax.close))) thought_ = &syntax;
  }
}

// A template has tools if it shows their definitions and results, and one of our syntaxes is its.
void ChatWriter::find_call_syntax() {
  const Json tools =
      Json::parse(R"([{"type": "function", "function": {"name": "Zq0", "description": "Zq1",
      "parameters": {"type": "object", "properties": {"Zq2": {"type": "string", "description": "Zq3"}}, "required": ["Zq2"]}}}])");
  const ToolCall call{.id = "Zq4abcdef", .name = "Zq5", .arguments = R"({"Zq2": "Zq6"})"};
  const ChatRequest chat{
      .messages = {{ChatRole::user, "Zq7"},
                   {.role = ChatRole::assistant, .calls = {call}},
                   {.role = ChatRole::tool, .content = "Zq8", .call_id = call.id, .tool = "Zq0"}},
      .tools = &tools};
  has_tools_ = writes_calls_ = true;
  std::string text;
  try {
    text = without_spaces_or_quotes(Draft(*this, chat, limits::kChatValues).by_template(0).text());
  } catch (const Failure&) {
    text.clear();
  }
  const auto shows = [&](std::string_view part) { return text.find(part) != text.npos; };
  const auto is_its = [&](const CallSyntax& syntax) {
    if (!shows("Zq6")) return source_.jinja.find(syntax.sign) != std::string::npos;
    CallSyntax start = syntax;
    start.after_call = "";  // Some have the call's id there.
    StringBuilder written;
    write_call(start, true, call.name, arguments_of(call), jinja::kNoOrigin, written);
    return shows(without_spaces_or_quotes(written.text()));
  };
  const auto found = std::ranges::find_if(call_syntaxes(), is_its);
  has_tools_ = found != call_syntaxes().end() && shows("Zq1") && shows("Zq8");
  writes_calls_ = has_tools_ && shows("Zq6");
  if (has_tools_) calls_ = &*found;
}

Script ChatWriter::write(ChatRequest chat) const {
  while (true) {
    try {
      return write(chat, limits::kChatValues);
    } catch (const jinja::Raised& raised) {
      if (give_later_system_messages_to_the_user(chat.messages) ||
          make_turns_alternate(chat.messages, calls_->has_short_ids) ||
          give_the_system_prompt_to_the_user(chat.messages)) {
        continue;
      }
      throw Failure(std::string("the chat template refuses this chat: ") + raised.what());
    }
  }
}

Script ChatWriter::write(const ChatRequest& chat, size_t max_values) const {
  const std::time_t now = std::time(nullptr);
  const FormatWriter format(*formats_[chat.thinks ? 1 : 0], source_.jinja, source_.bos, source_.eos,
                            now);
  Draft draft(*this, chat, max_values);
  const auto cut = [&](const auto& written) {
    const bool has_bos = source_.adds_bos || format.format().needs_bos;
    const bool starts_with_bos =
        written.text().starts_with(source_.bos) &&
        (written.spans().empty() || written.spans()[0].begin >= source_.bos.size());
    Script script = cut_into_turns({written.text(), written.spans(), draft.roles(),
                                    has_bos && starts_with_bos ? source_.bos.size() : 0,
                                    chat.opens_reply, chat.steers, source_.text_flags},
                                   format);
    if (!chat.thinks && chat.opens_reply) {
      script.add_text(end_of_open_thought(script.text_of(script.last_turn(), script.steps.size())),
                      SHEARS_MARKUP);
    }
    script.add_text(chat.prefill, source_.text_flags);
    return script;
  };

  if (template_ && !(draft.is_plain() && draft.has_blank_system())) {
    try {
      const Value text = draft.by_template(now);
      if (!draft.lacks_a_message(text)) return cut(text);
      throw jinja::Raised("it has no place for one of the messages");
    } catch (const jinja::Raised&) {
      if (!draft.is_plain()) throw;
    } catch (const Failure& failure) {
      if (!draft.is_plain())
        throw Failure(std::string("the chat template cannot write this chat: ") + failure.what());
    }
  }
  return cut(draft.by_format(format));
}

Script ChatWriter::write_reply(const Reply& reply, bool thinks) const {
  ChatRequest chat{.messages = {{ChatRole::user, "?"},
                                {ChatRole::assistant, reply.content, reply.reasoning, reply.calls}},
                   .thinks = thinks};
  chat.messages.push_back(reply.calls.empty() ? ChatMessage{ChatRole::user, "?"}
                                              : ChatMessage{.role = ChatRole::tool,
                                                            .content = "?",
                                                            .call_id = reply.calls[0].id,
                                                            .tool = reply.calls[0].name});
  const Script whole = write(chat, limits::kReplyValues);
  const size_t first = whole.first_turn_of(SHEARS_ASSISTANT);
  if (first >= whole.last_turn()) throw Failure("the chat template leaves the reply out");
  Script turn;
  turn.add_steps(whole, first, whole.end_of_turn(first));
  return turn;
}

}  // namespace shears
