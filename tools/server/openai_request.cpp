// Reads the requests of OpenAI's API.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "tools/server/openai.h"
#include "tools/server/task_builder.h"
#include "tools/support/program/limits.h"

namespace shears::openai {
namespace {

using Json = Fields::Json;

// ---- Both routes

void pass_over_the_harmless(Fields& body) {
  body.ignore({"model", "user", "metadata", "store", "service_tier", "safety_identifier",
               "prediction", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options",
               "verbosity"});
  // Those of llama.cpp, vLLM, ollama and the clients of those.
  body.ignore({"cache_prompt", "id_slot", "timings_per_token", "return_progress",
               "backend_sampling", "priority", "request_id", "keep_alive", "num_ctx", "chat_id",
               "session_id"});
  body.allow_only("modalities", {R"(["text"])"});
  body.allow_only("n_probs", {"0"});
  body.allow_only("grammar", {R"("")"});
  body.allow_only("use_beam_search", {"false"});
  body.allow_only("skip_special_tokens", {"true"});
}

std::optional<shears_token> token_in(const Json& json, const ServedModel& model) {
  if (!json.is_number_unsigned() || json.get<uint64_t>() >= model.info.vocabulary)
    return std::nullopt;
  return json.get<shears_token>();
}

std::string ids_of(const ServedModel& model) {
  return "token ids from 0 to " + std::to_string(model.info.vocabulary - 1);
}

// llama.cpp also takes a list of pairs, and false to rule a token out.
std::vector<shears_logit_bias> read_biases(Fields& body, const ServedModel& model) {
  std::vector<shears_logit_bias> biases;
  const auto refuse = [&] {
    body.refuse("logit_bias", "must map up to " + std::to_string(limits::kLogitBiases) + " " +
                                  ids_of(model) + " to numbers from -100 to 100");
  };
  const auto add = [&](const Json& id, const Json& bias) {
    const std::optional<shears_token> token = token_in(id, model);
    const bool is_ban = bias.is_boolean() && !bias.get<bool>();
    if (!token || (!is_ban && !(bias.is_number() && std::abs(bias.get<double>()) <= 100))) refuse();
    biases.push_back({*token, is_ban ? -INFINITY : bias.get<float>()});
  };
  const Json* given = body.find("logit_bias");
  if (given == nullptr) return biases;
  if (!given->is_structured() || given->size() > limits::kLogitBiases) refuse();
  for (auto entry = given->begin(); entry != given->end(); ++entry) {
    if (given->is_array()) {
      if (!entry->is_array() || entry->size() != 2) refuse();
      add((*entry)[0], (*entry)[1]);
      continue;
    }
    const std::string& key = entry.key();
    uint64_t id = UINT64_MAX;
    if (std::from_chars(key.data(), key.data() + key.size(), id).ptr != key.data() + key.size())
      refuse();
    add(id, *entry);
  }
  return biases;
}

// llama.cpp also takes a schema beside the type, and one in place of the whole format.
void read_response_format(Fields& body, TaskBuilder& builder) {
  if (const Json* schema = body.find("json_schema")) builder.set_schema(schema, "json_schema");
  std::optional<Fields> format = body.object("response_format");
  if (!format) return;
  const std::string& type = format->text("type");
  if (type != "json_schema" && type != "json_object" && type != "text") {
    format->refuse("type", "must be text, json_object or json_schema");
  }
  const Json* schema = type == "text" ? nullptr : format->find("schema");
  std::string description;
  if (type == "json_schema" && schema == nullptr) {
    Fields wrapper = format->require_object("json_schema");
    schema = wrapper.find("schema");
    description = wrapper.optional_text("description");
    wrapper.ignore({"name", "strict"});
    wrapper.finish();
  }
  format->finish();
  if (type != "text") builder.set_schema(schema, "response_format", description);
}

Style read_common(Fields& body, bool is_chat, const ServedModel& model, TaskBuilder& builder) {
  constexpr int64_t kCompletionTokens = 16;
  pass_over_the_harmless(body);
  Style style{.is_chat = is_chat, .streams = body.boolean("stream", false)};
  if (std::optional<Fields> options = body.object("stream_options")) {
    style.streams_usage = options->boolean("include_usage", false);
    options->ignore({"include_obfuscation", "continuous_usage_stats"});
    options->finish();
  }
  // Clients of llama.cpp send -1 for no limit of their own.
  int64_t max_tokens = -1;
  for (const char* name : {"n_predict", "max_tokens", "max_completion_tokens"}) {
    if (const int64_t given = body.integer(name, -1, -1, INT64_MAX); given >= 0) max_tokens = given;
  }
  builder.read_sampling(body, max_tokens,
                        is_chat ? int64_t{limits::kDefaultReplyTokens} : kCompletionTokens);
  builder.task.request.sampling.biases = read_biases(body, model);
  builder.task.replies_each = style.kept_replies =
      static_cast<size_t>(body.integer("n", 1, 1, limits::kServedChoices));
  read_response_format(body, builder);
  builder.set_question(body.optional_text("question"));
  return style;
}

Order order_for(ServerTask task, const ServedModel& model, Style style) {
  Order order{std::make_shared<ServerTask>(std::move(task))};
  order.responder = make_responder(model, *order.task, std::move(style));
  return order;
}

// ---- Chats

// Keeps only the tools that `choices` name, each as {"function": {"name": ...}}, for calling.
void allow_only_tools(std::vector<Fields> choices, TaskBuilder& builder) {
  std::vector<ReplyDemands::Tool> allowed;
  for (Fields& choice : choices) {
    const char* kind = choice.find("custom") == nullptr ? "function" : "custom";
    Fields named = choice.find("name") == nullptr ? choice.require_object(kind) : choice;
    const std::string& name = named.text("name");
    const auto tool = std::ranges::find(builder.demands.tools, name, &ReplyDemands::Tool::name);
    if (tool == builder.demands.tools.end())
      named.refuse("name", "is not the name of any tool in the request");
    if (std::ranges::count(allowed, name, &ReplyDemands::Tool::name) == 0) allowed.push_back(*tool);
  }
  builder.demands.tools = std::move(allowed);
}

void read_tool_choice(Fields& body, const char* field, TaskBuilder& builder) {
  ReplyDemands& demands = builder.demands;
  const Json* given = body.find(field);
  if (given == nullptr) return;
  std::string mode = given->is_string() ? body.text(field) : "required";
  if (!given->is_string()) {
    Fields choice = body.require_object(field);
    if (std::optional<Fields> allowed = choice.object("allowed_tools")) {
      mode = allowed->text("mode");
      std::vector<Fields> choices;
      for (size_t i = 0; i < allowed->array("tools", limits::kTools); ++i)
        choices.push_back(allowed->element("tools", i));
      allow_only_tools(std::move(choices), builder);
    } else {
      allow_only_tools({choice}, builder);
      demands.may_call_several = false;
    }
  }
  if (mode != "none" && mode != "auto" && mode != "required") {
    body.refuse(field, "must be none, auto, required, a tool or a list of allowed tools");
  }
  demands.must_call = mode == "required";
  if (demands.must_call && demands.tools.empty()) body.refuse(field, "needs a tool");
  // A model that saw a tool would write its call as text.
  if (mode == "none") demands.tools.clear();
  if (demands.tools.empty()) builder.tools.clear();
}

void read_all_tools(Fields& body, TaskBuilder& builder, Style& style) {
  builder.read_tools(body);
  const size_t functions = body.array("functions", limits::kTools);
  style.has_functions = functions > 0 && builder.tools.empty();
  for (size_t i = 0; i < functions; ++i) {
    Fields function = body.element("functions", i);
    builder.add_tool(function);
  }
  builder.demands.may_call_several =
      body.boolean("parallel_tool_calls", true) && !style.has_functions;
  for (const char* field : {"function_call", "tool_choice"}) read_tool_choice(body, field, builder);
  style.custom_tools = builder.custom_tools;
}

// Returns the template's other variables.
Json read_thinking(Fields& body, TaskBuilder& builder) {
  Json variables = Json::object();
  if (const std::string effort = body.optional_text("reasoning_effort"); !effort.empty()) {
    builder.thinks = effort != "none";
  }
  builder.read_think(body);
  if (std::optional<Fields> given = body.object("chat_template_kwargs")) {
    if (given->find("enable_thinking") != nullptr)
      builder.thinks = given->boolean("enable_thinking", true);
    variables = given->json();
    variables.erase("enable_thinking");
  }
  builder.parses_thoughts = body.optional_text("reasoning_format") != "none";
  return variables;
}

// ---- Completions

std::vector<shears_token> read_token_ids(Fields& body, const Json& list, const ServedModel& model) {
  std::vector<shears_token> tokens;
  tokens.reserve(list.size());
  for (const Json& id : list) {
    const std::optional<shears_token> token = token_in(id, model);
    if (!token || !list.is_array()) {
      body.refuse("prompt",
                  "must be a string, a list of " + ids_of(model) + ", or a list of either");
    }
    tokens.push_back(*token);
  }
  return tokens;
}

void read_prompts(Fields& body, const ServedModel& model, TaskBuilder& builder) {
  const Json& given = body.require("prompt");
  const std::string suffix = body.optional_text("suffix");
  const bool is_list = given.is_array() && !given.empty() && !given[0].is_number();
  if ((is_list ? given.size() : 1) * builder.task.replies_each > limits::kServedChoices) {
    body.refuse("prompt",
                "asks for more than " + std::to_string(limits::kServedChoices) + " replies in all");
  }
  for (const Json& prompt :
       is_list ? std::span(given.get_ref<const Json::array_t&>()) : std::span(&given, 1)) {
    if (prompt.is_string()) {
      builder.add_text_prompt(prompt.get_ref<const std::string&>(), suffix);
    } else {
      if (!suffix.empty()) body.refuse("suffix", "needs a prompt of text");
      builder.add_token_prompt(read_token_ids(body, prompt, model));
    }
  }
}

uint64_t longest_spelling(std::span<const Script> prompts, const ServedModel& model) {
  uint64_t longest = 0;
  for (const Script& prompt : prompts) {
    uint64_t bytes = prompt.text.size();
    for (const shears_token token : prompt.tokens)
      bytes += spelling_of(model.engine.get(), token).size();
    longest = std::max(longest, bytes);
  }
  return longest;
}

}  // namespace

Order read_chat(std::string_view text, const ServedModel& model) {
  const Json json = parse_body(text);
  Fields body(json, "");
  TaskBuilder builder(model);
  Style style = read_common(body, /*is_chat=*/true, model, builder);
  builder.read_messages(body);
  builder.read_logprobs(body);
  style.shows_logprobs = builder.task.request.sampling.top_logprobs.has_value();
  read_all_tools(body, builder, style);
  const Json variables = read_thinking(body, builder);
  if (!variables.empty()) builder.chat.variables = &variables;

  builder.chat.opens_reply = body.boolean("add_generation_prompt", true);
  if (body.find("continue_final_message") != nullptr ||
      body.find("add_generation_prompt") != nullptr) {
    builder.continues = body.boolean("continue_final_message", false);
  }
  body.allow_only("best_of", {"1"});
  body.allow_only("echo", {"false"});
  body.allow_only("suffix", {R"("")"});
  body.finish();
  return order_for(builder.finish_chat(), model, std::move(style));
}

Order read_completion(std::string_view text, const ServedModel& model) {
  const Json json = parse_body(text);
  Fields body(json, "");
  TaskBuilder builder(model);
  Style style = read_common(body, /*is_chat=*/false, model, builder);
  std::optional<size_t>& top = builder.task.request.sampling.top_logprobs;
  if (const Json* given = body.find("logprobs"); given != nullptr && !given->is_boolean()) {
    top = static_cast<size_t>(body.integer("logprobs", 0, 0, limits::kTopLogprobs));
    body.allow_only("top_logprobs", {"0"});
  } else {
    builder.read_logprobs(body);
  }
  style.shows_logprobs = top.has_value();
  style.echoes = body.boolean("echo", false);
  builder.task.scores_prompt = style.echoes && style.shows_logprobs;

  const auto kept = static_cast<int64_t>(style.kept_replies);
  const int64_t best_of = body.integer("best_of", kept, 1, limits::kServedChoices);
  if (best_of > kept) {
    if (style.streams) body.refuse("best_of", "cannot be above n in a stream");
    builder.task.replies_each = static_cast<size_t>(best_of);
    top = top.value_or(0);
  }
  if (style.echoes &&
      (!body.optional_text("suffix").empty() || !body.optional_text("question").empty() ||
       builder.demands.schema != nullptr)) {
    body.refuse("echo", "cannot go with a suffix, a question or a schema, which add to the prompt");
  }
  read_prompts(body, model, builder);
  if (style.echoes) builder.task.echo_bytes = longest_spelling(builder.task.prompts, model);
  body.ignore({"parallel_tool_calls"});
  body.allow_only("chat_template_kwargs", {"{}"});
  for (const char* name : {"tools", "functions"}) body.allow_only(name, {"[]"});
  for (const char* name : {"tool_choice", "function_call"})
    body.allow_only(name, {R"("none")", R"("auto")"});
  body.finish();
  return order_for(builder.finish_text(), model, std::move(style));
}

}  // namespace shears::openai
