// Reads the requests of OpenAI's API.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "tools/server/fields.h"
#include "tools/server/http_error.h"
#include "tools/server/openai.h"
#include "tools/support/files/json.h"
#include "tools/support/program/console.h"
#include "tools/support/program/limits.h"
#include "tools/support/template/chat_template.h"

namespace shears {
namespace {

using Json = Fields::Json;

// Without max_tokens. The second is OpenAI's; the first frees the slot of a model that never stops.
constexpr int64_t kChatTokens = 4096;
constexpr int64_t kCompletionTokens = 16;

Json parse_body(std::string_view body) {
  try {
    return parse_ordered_json(body, "the body");
  } catch (const Failure& failure) {
    throw HttpError(400, "invalid_json", failure.what());
  }
}

void pass_over_the_harmless(Fields& body) {
  body.ignore({"model", "user", "metadata", "store", "service_tier", "safety_identifier",
               "prediction", "prompt_cache_key", "prompt_cache_retention", "parallel_tool_calls"});
  body.allow_only("n", {"1"});
  body.allow_only("best_of", {"1"});
  body.allow_only("echo", {"false"});
  body.allow_only("suffix", {R"("")"});
  body.allow_only("logprobs", {"false"});
  body.allow_only("top_logprobs", {"0"});
  body.allow_only("logit_bias", {"{}", "[]"});
  body.allow_only("cache_prompt", {"true"});
  body.allow_only("chat_template_kwargs", {"{}"});
  body.allow_only("modalities", {R"(["text"])"});
  for (const char* name : {"tools", "functions"}) body.allow_only(name, {"[]"});
  for (const char* name : {"tool_choice", "function_call"})
    body.allow_only(name, {R"("none")", R"("auto")"});
}

ResponseForm read_form(Fields& body, bool is_chat) {
  ResponseForm form{.is_chat = is_chat, .streams = body.boolean("stream", false)};
  if (std::optional<Fields> options = body.object("stream_options")) {
    form.streams_usage = options->boolean("include_usage", false);
    options->ignore({"include_obfuscation"});
    options->finish();
  }
  return form;
}

void read_stops(Fields& body, Sampling& sampling) {
  const auto add = [&](const Json& stop) {
    if (!stop.is_string()) body.refuse("stop", "must be a string or an array of them");
    const auto& text = stop.get_ref<const std::string&>();
    if (text.find('\0') != std::string::npos) body.refuse("stop", "cannot hold NUL");
    if (!text.empty()) sampling.stops.push_back(text);
  };
  const Json* given = body.find("stop");
  if (given == nullptr) return;
  sampling.stops.clear();
  if (given->is_array()) {
    std::for_each(given->begin(), given->end(), add);
  } else {
    add(*given);
  }
  if (const shears_error error = sampling.validate(); error.code != SHEARS_OK) {
    body.refuse("stop", std::string("is refused: ") + error.message);
  }
}

Sampling read_sampling(Fields& body, bool is_chat, const RequestDefaults& defaults) {
  Sampling sampling = defaults.flags.defaults().sampling;
  sampling.max_bytes = limits::kServedReplyBytes;
  read_stops(body, sampling);

  const bool is_limited = sampling.max_tokens != UINT64_MAX;
  int64_t tokens = is_limited ? INT64_MAX : is_chat ? kChatTokens : kCompletionTokens;
  for (const char* name : {"max_tokens", "max_completion_tokens"}) {
    // Clients of llama.cpp send -1 for no limit of their own.
    if (const int64_t given = body.integer(name, -1, -1, INT64_MAX); given >= 0) tokens = given;
  }
  sampling.max_tokens = std::min<uint64_t>(sampling.max_tokens, tokens);

  shears_sampler_options& options = sampling.options;
  if (!defaults.flags.has_seed()) options.seed = std::random_device()();
  options.seed = body.integer("seed", static_cast<int64_t>(options.seed), INT64_MIN, INT64_MAX);
  options.temperature = body.real("temperature", options.temperature, 0, 2);
  options.top_k =
      std::max(0, static_cast<int32_t>(body.integer("top_k", options.top_k, -1, INT32_MAX)));
  options.top_p = body.real("top_p", options.top_p, 0, 1);
  options.min_p = body.real("min_p", options.min_p, 0, 1);
  options.presence_penalty = body.real("presence_penalty", options.presence_penalty, -2, 2);
  options.frequency_penalty = body.real("frequency_penalty", options.frequency_penalty, -2, 2);
  options.repeat_penalty = body.real("repeat_penalty", options.repeat_penalty, 0, 1000);
  // OpenAI's penalties look at the whole text.
  const bool has_penalty =
      body.real("presence_penalty", 0, -2, 2) != 0 || body.real("frequency_penalty", 0, -2, 2) != 0;
  if (has_penalty) options.repeat_last_n = -1;
  options.repeat_last_n = static_cast<int32_t>(
      body.integer("repeat_last_n", options.repeat_last_n, -1, SHEARS_MAX_REPEAT_LAST_N));
  options.ignore_eos = body.boolean("ignore_eos", options.ignore_eos != 0) ? 1 : 0;
  if (const shears_error error = sampling.validate(); error.code != SHEARS_OK) {
    throw HttpError(400, "invalid_value", error.message);
  }
  return sampling;
}

void read_response_format(Fields& body, Request& request) {
  std::optional<Fields> format = body.object("response_format");
  if (!format) return;
  const std::string& type = format->text("type");
  std::string schema = R"({"type":"object"})";
  std::string description;
  if (type == "json_schema") {
    format->require("json_schema");
    Fields wrapper = *format->object("json_schema");
    if (const Json* given = wrapper.find("schema")) schema = dump_json(*given);
    if (wrapper.find("description") != nullptr) description = "\n\n" + wrapper.text("description");
    wrapper.ignore({"name", "strict"});
    wrapper.finish();
  } else if (type != "json_object" && type != "text") {
    format->refuse("type", "must be text, json_object or json_schema");
  }
  format->finish();
  if (type == "text") return;
  try {
    request.schema = std::make_shared<Schema>(compile_schema(schema, "response_format"));
    for (const std::string& warning : request.schema->warnings) warn("%s", warning.c_str());
    request.instruction = description + instruction_for(*request.schema);
  } catch (const Failure& failure) {
    throw HttpError(400, "invalid_json_schema", failure.what(), "response_format");
  }
}

int read_role(Fields& message) {
  const std::string& role = message.text("role");
  if (role == "system" || role == "developer") return SHEARS_SYSTEM;
  if (role == "user") return SHEARS_USER;
  if (role == "assistant") return SHEARS_ASSISTANT;
  message.refuse("role", std::string("is ") + Printable(role).c_str() +
                             "; only system, developer, user and assistant are supported");
}

std::string read_content(Fields& message) {
  const Json& content = message.require("content");
  if (!content.is_array()) return message.text("content");
  std::string text;
  for (size_t i = 0; i < content.size(); ++i) {
    Fields part = message.element("content", i);
    if (const std::string& type = part.text("type"); type != "text") {
      part.refuse("type",
                  std::string("is ") + Printable(type).c_str() + "; only text is supported");
    }
    append_content_part(text, part.text("text"));
  }
  return text;
}

// System messages at the start are one turn, so that all of them are pinned.
std::vector<Message> read_messages(Fields& body, const RequestDefaults& defaults) {
  const Json& messages = body.require("messages");
  if (!messages.is_array() || messages.empty())
    body.refuse("messages", "must be an array that is not empty");
  std::vector<Message> turns;
  turns.reserve(messages.size() + 2);
  for (size_t i = 0; i < messages.size(); ++i) {
    Fields message = body.element("messages", i);
    const int role = read_role(message);
    message.allow_only("tool_calls", {"[]"});
    const bool is_silent = role == SHEARS_ASSISTANT && message.find("content") == nullptr;
    std::string text = is_silent ? "" : read_content(message);
    message.ignore({"name", "refusal", "annotations", "parsed"});
    message.finish();
    if (role == SHEARS_SYSTEM && turns.size() == 1 && turns[0].role == SHEARS_SYSTEM) {
      turns[0].text += "\n\n" + text;
    } else {
      turns.push_back({role, std::move(text)});
    }
  }
  if (const auto& system = defaults.flags.turns.system; system && turns[0].role != SHEARS_SYSTEM) {
    turns.insert(turns.begin(), {SHEARS_SYSTEM, *system});
  }
  return turns;
}

std::vector<Message> read_prompt(Fields& body) {
  const Json& given = body.require("prompt");
  const Json& prompt = given.is_array() && given.size() == 1 ? given[0] : given;
  if (!prompt.is_string()) body.refuse("prompt", "must be one string");
  return {{Message::kContinued, prompt.get<std::string>()}};
}

// In a system turn, what we add would be pinned, and so reach other clients.
void end_with_the_user(Request& request) {
  const bool adds_text = !request.instruction.empty() || !request.steering.empty();
  if (request.is_chat && adds_text && request.messages.back().role != SHEARS_USER) {
    request.messages.push_back({SHEARS_USER});
  }
}

// The question steers, and then follows the last message unless that already asks it.
void read_question(Fields& body, const RequestDefaults& defaults, Request& request) {
  const std::string question = body.find("question") == nullptr ? "" : body.text("question");
  if (!question.empty()) {
    request.steering = {lead_to_question(question, defaults.has_raw_turns || !request.is_chat)};
  }
  end_with_the_user(request);
  std::string_view last = request.messages.back().text;
  last = last.substr(0, last.find_last_not_of(" \t\r\n") + 1);
  if (!last.starts_with(question) && !last.ends_with(question)) {
    request.question = request.steering[0];
  }
}

}  // namespace

CompletionRequest CompletionRequest::parse(std::string_view text, bool is_chat,
                                           const RequestDefaults& defaults) {
  const Json json = parse_body(text);
  Fields body(json, "");
  pass_over_the_harmless(body);
  Request request{.text_flags = defaults.flags.turns.text_flags, .is_chat = is_chat};
  read_response_format(body, request);
  request.messages = is_chat ? read_messages(body, defaults) : read_prompt(body);
  read_question(body, defaults, request);
  const ResponseForm form = read_form(body, is_chat);
  request.sampling = read_sampling(body, is_chat, defaults);
  body.finish();
  return {form, std::move(request)};
}

}  // namespace shears
