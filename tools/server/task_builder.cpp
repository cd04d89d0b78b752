#include "tools/server/task_builder.h"

#include <algorithm>
#include <random>

#include "tools/support/chat/tool_definition.h"
#include "tools/support/files/characters.h"
#include "tools/support/files/json.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

using Json = Fields::Json;

std::string quoted_in_message(const std::string& text) { return Printable(text).c_str(); }

// ---- Messages

ChatRole read_role(Fields& message, bool is_lenient) {
  const std::string role = is_lenient ? lower_case(message.text("role")) : message.text("role");
  if (role == "system" || role == "developer") return ChatRole::system;
  if (role == "user") return ChatRole::user;
  if (role == "assistant") return ChatRole::assistant;
  if (role == "tool" || role == "function") return ChatRole::tool;
  message.refuse("role", "is " + quoted_in_message(role) +
                             "; only system, developer, user, assistant and tool are supported");
}

std::string read_content(Fields& message) {
  const Json* content = message.find("content");
  if (content == nullptr || !content->is_array()) return message.optional_text("content");
  std::string text;
  for (size_t i = 0; i < content->size(); ++i) {
    Fields part = message.element("content", i);
    const std::string& type = part.text("type");
    if (type != "text" && type != "refusal") {
      part.refuse("type", "is " + quoted_in_message(type) + "; only text is supported");
    }
    append_content_part(text, part.text(type == "text" ? "text" : "refusal"));
  }
  return text;
}

// OpenAI's arguments are a string of JSON, and ollama's are an object.
ToolCall read_call(Fields function, std::string id) {
  ToolCall call{.id = std::move(id), .name = function.text("name")};
  if (const Json* input = function.find("input"))
    call.arguments = dump_json(Json{{"input", *input}});
  if (const Json* arguments = function.find("arguments")) {
    call.arguments = arguments->is_string() ? function.text("arguments") : dump_json(*arguments);
  }
  return call;
}

std::vector<ToolCall> read_calls(Fields& message) {
  std::vector<ToolCall> calls;
  for (size_t i = 0; i < message.array("tool_calls", limits::kTools); ++i) {
    Fields call = message.element("tool_calls", i);
    const char* kind = call.find("custom") == nullptr ? "function" : "custom";
    calls.push_back(read_call(call.require_object(kind), call.optional_text("id")));
  }
  if (auto legacy = message.object("function_call")) calls.push_back(read_call(*legacy, ""));
  for (size_t i = 0; i < calls.size(); ++i) {
    if (calls[i].id.empty()) calls[i].id = call_id_for(i);
  }
  return calls;
}

ChatMessage read_message(Fields& fields, bool is_lenient) {
  ChatMessage message{read_role(fields, is_lenient)};
  if (message.role == ChatRole::system && !is_lenient) fields.require("content");
  message.content = read_content(fields);
  if (message.role == ChatRole::assistant) message.calls = read_calls(fields);
  fields.allow_only("images", {"[]"});
  if (message.role != ChatRole::assistant) fields.allow_only("tool_calls", {"[]"});
  for (const char* name : {"reasoning_content", "reasoning", "thinking"}) {
    if (std::string text = fields.optional_text(name); !text.empty())
      message.reasoning = std::move(text);
  }
  if (message.role == ChatRole::tool) {
    message.call_id = fields.optional_text("tool_call_id");
    message.tool = fields.optional_text(fields.find("tool_name") == nullptr ? "name" : "tool_name");
  }
  fields.ignore({"name", "refusal", "annotations", "parsed", "id", "cache_control",
                 "provider_specific_fields", "thinking_blocks", "reasoning_details"});
  if (!is_lenient) fields.finish();
  return message;
}

// A client may give only one of a result's call and its tool, or neither. It is the `index`th.
void link_result(ChatMessage& result, std::span<const ToolCall> calls, size_t index) {
  auto call = std::ranges::find(calls, result.call_id, &ToolCall::id);
  if (call == calls.end())
    call = calls.begin() + static_cast<ptrdiff_t>(std::min(index, calls.size()));
  if (call == calls.end()) return;
  if (result.call_id.empty()) result.call_id = call->id;
  if (result.tool.empty()) result.tool = call->name.substr(0, limits::kToolNameBytes);
}

void pass_over_other_samplers(Fields& options) {
  for (const char* name :
       {"mirostat", "dynatemp_range", "xtc_probability", "dry_multiplier", "top_a", "min_tokens"}) {
    options.allow_only(name, {"0"});
  }
  for (const char* name : {"typical_p", "tfs_z", "length_penalty"}) options.allow_only(name, {"1"});
  options.allow_only("top_n_sigma", {"-1", "0"});
  options.ignore({"mirostat_tau", "mirostat_eta", "dynatemp_exponent", "xtc_threshold", "dry_base",
                  "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers",
                  "penalize_newline"});
}

}  // namespace

TaskBuilder::TaskBuilder(const ServedModel& model) : model_(model) {
  task.request.text_flags = model.flags.turns.text_flags;
  task.request.sampling = model.flags.defaults().sampling;
  task.request.sampling.max_bytes = limits::kServedReplyBytes;
}

// ---- Sampling

void TaskBuilder::read_stops(Fields& options) {
  Sampling& sampling = task.request.sampling;
  const auto add = [&](const Json& stop) {
    if (!stop.is_string()) options.refuse("stop", "must be a string or an array of them");
    const auto& text = stop.get_ref<const std::string&>();
    if (text.find('\0') != std::string::npos) options.refuse("stop", "cannot hold NUL");
    if (!text.empty()) sampling.stops.push_back(text);
  };
  const Json* given = options.find("stop");
  if (given == nullptr) return;
  sampling.stops.clear();
  if (given->is_array()) {
    std::for_each(given->begin(), given->end(), add);
  } else {
    add(*given);
  }
  if (const shears_error error = sampling.validate(); error.code != SHEARS_OK) {
    options.refuse("stop", std::string("is refused: ") + error.message);
  }
}

void TaskBuilder::read_sampling(Fields& options, int64_t max_tokens, int64_t default_tokens) {
  Sampling& sampling = task.request.sampling;
  read_stops(options);
  pass_over_other_samplers(options);
  if (max_tokens < 0) max_tokens = sampling.max_tokens == UINT64_MAX ? default_tokens : INT64_MAX;
  sampling.max_tokens = std::min<uint64_t>(
      {sampling.max_tokens, static_cast<uint64_t>(max_tokens), limits::kServedReplyBytes});

  shears_sampler_options& chosen = sampling.options;
  const int64_t seed =
      options.integer("seed", model_.flags.has_seed() ? static_cast<int64_t>(chosen.seed) : -1,
                      INT64_MIN, INT64_MAX);
  chosen.seed = seed == -1 ? std::random_device()() : static_cast<uint64_t>(seed);
  chosen.temperature = options.real("temperature", chosen.temperature, 0, is_lenient ? 1000 : 2);
  chosen.top_k =
      std::max(0, static_cast<int32_t>(options.integer("top_k", chosen.top_k, -1, INT32_MAX)));
  chosen.top_p = options.real("top_p", chosen.top_p, 0, 1);
  chosen.min_p = options.real("min_p", chosen.min_p, 0, 1);
  chosen.presence_penalty = options.real("presence_penalty", chosen.presence_penalty, -2, 2);
  chosen.frequency_penalty = options.real("frequency_penalty", chosen.frequency_penalty, -2, 2);
  for (const char* name : {"repetition_penalty", "repeat_penalty"}) {
    chosen.repeat_penalty = options.real(name, chosen.repeat_penalty, 0, 1000);
  }
  // OpenAI's penalties look at the whole text.
  const bool has_penalty = options.real("presence_penalty", 0, -2, 2) != 0 ||
                           options.real("frequency_penalty", 0, -2, 2) != 0;
  if (has_penalty) chosen.repeat_last_n = -1;
  const int64_t last_n = options.integer("repeat_last_n", chosen.repeat_last_n, -1,
                                         is_lenient ? INT64_MAX : SHEARS_MAX_REPEAT_LAST_N);
  chosen.repeat_last_n = static_cast<int32_t>(std::min<int64_t>(last_n, SHEARS_MAX_REPEAT_LAST_N));
  chosen.ignore_eos = options.boolean("ignore_eos", chosen.ignore_eos != 0) ? 1 : 0;
  if (const shears_error error = sampling.validate(); error.code != SHEARS_OK) {
    throw HttpError(400, "invalid_value", error.message);
  }
}

void TaskBuilder::read_logprobs(Fields& body) {
  const auto top = static_cast<size_t>(body.integer("top_logprobs", 0, 0, limits::kTopLogprobs));
  if (body.boolean("logprobs", false)) {
    task.request.sampling.top_logprobs = top;
  } else if (top > 0) {
    body.refuse("top_logprobs", "needs logprobs to be true");
  }
}

// ---- A chat

void TaskBuilder::read_think(Fields& body) {
  if (const Json* think = body.find("think"))
    thinks = think->is_string() || body.boolean("think", true);
}

// System messages at the start are one turn, so that all of them are pinned.
void TaskBuilder::read_messages(Fields& body) {
  const Json& given = body.require("messages");
  if (!given.is_array() || given.empty())
    body.refuse("messages", "must be an array that is not empty");
  std::vector<ChatMessage>& messages = chat.messages;
  size_t results_start = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    Fields fields = body.element("messages", i);
    ChatMessage message = read_message(fields, is_lenient);
    if (message.role == ChatRole::system && messages.size() == 1 &&
        messages[0].role == ChatRole::system) {
      messages[0].content += "\n\n" + message.content;
      continue;
    }
    if (message.role != ChatRole::tool) results_start = messages.size() + 1;
    if (message.role == ChatRole::tool && results_start > 0) {
      link_result(message, messages[results_start - 1].calls, messages.size() - results_start);
    }
    messages.push_back(std::move(message));
  }
}

void TaskBuilder::read_tools(Fields& body) {
  static const Json free_text = parse_body(
      R"({"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]})");
  for (size_t i = 0; i < body.array("tools", limits::kTools); ++i) {
    Fields tool = body.element("tools", i);
    const std::string type = tool.optional_text("type");
    if (!type.empty() && type != "function" && type != "custom") {
      tool.refuse("type",
                  "is " + quoted_in_message(type) + "; only function and custom are supported");
    }
    Fields function = tool.require_object(type == "custom" ? "custom" : "function");
    add_tool(function);
    if (type != "custom") continue;
    function.allow_only("format", {R"({"type": "text"})"});
    custom_tools.push_back(function.text("name"));
    tools.back()["function"]["parameters"] = *(demands.tools.back().parameters = &free_text);
  }
}

void TaskBuilder::add_tool(Fields& function) {
  const std::string& name = function.text("name");
  if (const std::string fault = fault_of_tool_name(name, tools); !fault.empty())
    function.refuse("name", fault);
  const std::optional<Fields> given = function.object("parameters");
  const Json& parameters = given && !given->json().empty() ? given->json() : no_parameters();
  if (dump_json(parameters).size() > limits::kSchemaBytes) {
    function.refuse("parameters", "is longer than the limit of " +
                                      std::to_string(limits::kSchemaBytes) + " bytes");
  }
  demands.tools.push_back({name, &parameters, function.path_of("parameters")});
  tools.push_back(tool_definition(name, function.optional_text("description"), parameters));
}

void TaskBuilder::set_schema(const Json* schema, const char* field,
                             const std::string& description) {
  static const Json any_object = parse_body(R"({"type": "object"})");
  demands.schema = schema == nullptr ? &any_object : schema;
  demands.schema_source = field;
  chat.instruction = (description.empty() ? "" : "\n\n" + description) +
                     instruction_for(dump_json(*demands.schema));
}

// An automaton starts with the reply, so it cannot go on from a given start.
void TaskBuilder::take_prefill() {
  const ChatMessage& last = chat.messages.back();
  const bool is_free = demands.schema == nullptr && !demands.must_call && question_.empty();
  const bool can = last.role == ChatRole::assistant && last.calls.empty() && is_free;
  if (continues == true && !can) {
    throw HttpError(400, "invalid_value",
                    "continue_final_message needs the last message to be from the assistant, "
                    "without tool_calls, and no schema, question or required call",
                    "continue_final_message");
  }
  if (!continues.value_or(can)) return;
  chat.prefill = last.content;
  chat.opens_reply = true;
  chat.messages.pop_back();
}

// The question steers, and then follows the last message unless that already asks it.
void TaskBuilder::ask_question(std::string_view last_message, bool is_raw) {
  if (question_.empty()) return;
  task.request.steering = {lead_to_question(question_, is_raw)};
  last_message = trimmed_end(last_message);
  const bool is_asked = last_message.starts_with(question_) || last_message.ends_with(question_);
  chat.question = is_asked ? "" : task.request.steering[0];
  chat.steers = true;
}

void TaskBuilder::compile() {
  if (demands.tools.empty() && demands.schema == nullptr) return;
  task.must_end_itself = demands.must_call || demands.schema != nullptr;
  try {
    if (demands.schema != nullptr)
      check_schema_size(dump_json(*demands.schema).size(), demands.schema_source);
    task.request.schema = std::make_shared<Schema>(compile_reply(demands, task.form));
  } catch (const Failure& failure) {
    // The message opens with the field.
    const std::string message = failure.what();
    throw HttpError(400, "invalid_json_schema", message, message.substr(0, message.find(':')));
  }
}

ServerTask TaskBuilder::finish_chat() {
  take_prefill();
  std::vector<ChatMessage>& messages = chat.messages;
  const auto& system = model_.flags.turns.system;
  if (system && (messages.empty() || messages[0].role != ChatRole::system)) {
    messages.insert(messages.begin(), {ChatRole::system, *system});
  }
  // In a system turn, what we add would be pinned, and so reach other clients.
  const bool adds_text = !chat.instruction.empty() || !question_.empty();
  const auto last_question = [&] {
    return std::find_if(messages.rbegin(), messages.rend(),
                        [](const ChatMessage& one) { return one.role == ChatRole::user; });
  };
  if (messages.empty() || (adds_text && (last_question() == messages.rend() ||
                                         (messages.back().role != ChatRole::tool &&
                                          last_question() != messages.rbegin())))) {
    messages.push_back({ChatRole::user});
  }
  if (adds_text) ask_question(last_question()->content, model_.has_raw_turns);
  if (!tools.empty()) chat.tools = &tools;
  const bool answers_at_once = demands.schema != nullptr || !chat.prefill.empty();
  task.thinks = chat.thinks = thinks.value_or(model_.flags.turns.reasoning && !answers_at_once);
  task.holds_reply = !adds_text && chat.prefill.empty() && chat.opens_reply;
  const bool opens_reply = chat.opens_reply;
  const bool has_prefill = !chat.prefill.empty();
  try {
    task.prompts.push_back(model_.writer->write(std::move(chat)));
  } catch (const Failure& failure) {
    throw HttpError(400, "invalid_value", failure.what(), "messages");
  }
  choose_form(opens_reply, has_prefill);
  return std::move(task);
}

void TaskBuilder::choose_form(bool opens_reply, bool has_prefill) {
  // Where an automaton would have to allow a thought, only a model that is asked to think gets one.
  const bool is_held = !demands.tools.empty() || demands.schema != nullptr;
  const bool may_think = !is_held || (task.thinks && model_.writer->thought_syntax() != nullptr);
  const ReplyMarkers& markers = model_.markers;
  task.form.starts_in_thought = opens_reply && markers.is_thought_open(task.prompts[0]);
  if (task.form.starts_in_thought || (may_think && !has_prefill))
    task.form.thought = markers.thoughts;
  if (!demands.tools.empty()) task.form.calls = &model_.writer->call_syntax();
  task.request.spelled_tokens =
      demands.tools.empty() ? markers.thought_tokens : markers.call_tokens;
  compile();
  if (!parses_thoughts && demands.tools.empty()) task.form.thought = nullptr;
}

// ---- A text

// A prompt may spell control tokens. A BOS that it spells is the one that the library adds.
void TaskBuilder::add_text_prompt(std::string_view text, std::string_view suffix) {
  const ChatWriter::Source& source = model_.writer->source();
  if (source.adds_bos && text.size() > source.bos.size() && text.starts_with(source.bos))
    text.remove_prefix(source.bos.size());
  if (!suffix.empty() && !model_.infill) {
    throw HttpError(400, "unsupported_parameter",
                    "suffix needs a model that has tokens such as <|fim_middle|>", "suffix");
  }
  if (!task.prompts.empty())
    repeated_bytes_ += suffix.size() + chat.instruction.size() + question_.size();
  if (repeated_bytes_ > model_.body_bytes) {
    throw HttpError(413, "request_too_large",
                    "with its suffix, question and schema after each prompt, the request is "
                    "longer than --max-body; send fewer prompts at a time");
  }
  ask_question(text, /*is_raw=*/true);
  Script& script = task.prompts.emplace_back();
  if (chat.steers) script.add(Script::Op::steer);
  if (!suffix.empty()) script.add_text(model_.infill->prefix, SHEARS_SPECIAL);
  script.add_text(text, SHEARS_SPECIAL);
  if (chat.steers) script.add(Script::Op::end_document);
  script.add_text(chat.instruction, SHEARS_UNSEARCHED);
  script.add_text(chat.question, source.text_flags);
  if (suffix.empty()) return;
  for (const std::string_view part : {model_.infill->suffix, suffix, model_.infill->middle})
    script.add_text(part, SHEARS_SPECIAL);
}

void TaskBuilder::add_token_prompt(std::vector<shears_token> tokens) {
  if (!question_.empty())
    throw HttpError(400, "invalid_value", "question needs a prompt of text", "question");
  Script& script = task.prompts.emplace_back();
  script.tokens = std::move(tokens);
  script.add(Script::Op::tokens);
}

ServerTask TaskBuilder::finish_text() {
  compile();
  return std::move(task);
}

}  // namespace shears
