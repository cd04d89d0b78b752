#include "tools/server/ollama.h"

#include <algorithm>
#include <ctime>
#include <sstream>

#include "tools/server/request_log.h"
#include "tools/server/task_builder.h"
#include "tools/support/files/digest.h"
#include "tools/support/files/json.h"
#include "tools/support/program/console.h"

namespace shears::ollama {
namespace {

using Json = Fields::Json;

// Clients compare it with ollama's own versions, to learn which fields they may send.
constexpr const char* kApiVersion = "0.12.11";

int64_t nanoseconds(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

// ---- Responses

// It has the name that the request gave, since clients match responses by that.
Json response_for(const std::string& name, bool is_chat, const Reply& reply) {
  Json response{{"model", name}, {"created_at", utc_text(std::time(nullptr))}};
  Json& message = is_chat ? response["message"] = {{"role", "assistant"}} : response;
  message[is_chat ? "content" : "response"] = reply.content;
  if (!reply.reasoning.empty()) message["thinking"] = reply.reasoning;
  for (const ToolCall& call : reply.calls) {
    if (!call.is_whole) continue;
    const Json function{{"index", call.index},
                        {"name", call.name},
                        {"arguments", parse_ordered_json(call.arguments, "a call")}};
    message["tool_calls"].push_back({{"id", call.id}, {"function", function}});
  }
  return response;
}

class Generation final : public Responder {
 public:
  Generation(const ServedModel& model, const ServerTask& task, std::string name, bool is_chat,
             bool streams)
      : model_(model),
        name_(std::move(name)),
        top_(task.request.sampling.top_logprobs),
        warning_(warning_of(task)),
        is_chat_(is_chat),
        streams_(streams) {}

  const char* stream_type() const override { return streams_ ? "application/x-ndjson" : nullptr; }

  // A call is given once it is whole. A heartbeat is a piece with no text.
  void write_news(size_t /*choice*/, const News& news, const Usage& /*total*/,
                  BodyWriter& out) override {
    unsent_.append(news.reply);
    Reply piece = std::exchange(unsent_, {});
    if (!piece.calls.empty() && !piece.calls.back().is_whole) {
      unsent_.calls = {std::move(piece.calls.back())};
      piece.calls.pop_back();
    }
    if (!piece.empty() || !news.logprobs.empty() || (!news.started && !news.error)) {
      put(piece, news.logprobs, nullptr, out);
      out.put("\n");
    }
    if (news.error) out.put(error_json(*news.error));
    if (news.finish != Finish::not_yet) put({}, {}, &news, out);
    if (news.is_over()) out.put("\n");
  }

  void write_whole(std::vector<News>& choices, const Usage& /*total*/, BodyWriter& out) override {
    put(choices[0].reply, choices[0].logprobs, choices.data(), out);
  }

 private:
  // `end` is null unless the reply has ended.
  void put(const Reply& reply, std::span<const Logprob> logprobs, const News* end,
           BodyWriter& out) const {
    Json response = response_for(name_, is_chat_, reply);
    response["done"] = end != nullptr;
    if (end != nullptr) {
      const Usage& usage = end->usage;
      response.update(Json{{"done_reason", end->finish == Finish::length ? "length" : "stop"},
                           {"total_duration", nanoseconds(watch_.seconds())},
                           {"load_duration", 0},
                           {"prompt_eval_count", usage.prompt_tokens},
                           {"prompt_eval_duration", nanoseconds(usage.prompt_seconds)},
                           {"eval_count", usage.completion_tokens},
                           {"eval_duration", nanoseconds(usage.reply_seconds)},
                           {"cached_tokens", usage.cached_tokens}});
      describe_memory(usage, warning_, response);
    }
    out.open_object(response);
    if (!logprobs.empty()) {
      out.put(R"(,"logprobs":)");
      out.put_logprobs(model_.engine.get(), logprobs, top_.value_or(0));
    }
    out.put("}");
  }

  const ServedModel& model_;
  std::string name_;
  std::optional<size_t> top_;
  std::string warning_;
  bool is_chat_;
  bool streams_;
  Stopwatch watch_;
  Reply unsent_;
};

// ---- Requests

// What ollama's own clients write is not quite JSON Schema. Go's gives null for an empty keyword,
// and Python's gives several types as "string, integer".
void mend_schema(Json& schema) {
  if (!schema.is_object()) return;
  for (const char* name : {"type", "properties", "required", "items", "enum", "anyOf", "$defs"}) {
    if (schema.contains(name) && schema[name].is_null()) schema.erase(name);
  }
  if (const auto type = schema.find("type"); type != schema.end() && type->is_string()) {
    std::istringstream list(type->get<std::string>());
    std::vector<std::string> names;
    for (std::string name; names.size() < 8 && std::getline(list >> std::ws, name, ',');)
      names.push_back(name);
    if (names.size() > 1) *type = names;
  }
  if (schema.contains("items")) mend_schema(schema["items"]);
  for (const char* name : {"properties", "anyOf", "$defs"}) {
    if (schema.contains(name)) std::ranges::for_each(schema[name], mend_schema);
  }
}

Json with_tools_mended(Json body) {
  if (!body.contains("tools")) return body;
  const Json::json_pointer parameters("/function/parameters");
  for (Json& tool : body["tools"]) {
    if (tool.contains(parameters)) mend_schema(tool[parameters]);
  }
  return body;
}

// As ollama does, it passes over fields that it does not know. Those include ollama's own for
// loading a model, such as keep_alive and num_ctx.
class RequestReader {
 public:
  RequestReader(std::string_view text, bool is_chat, const ServedModel& model)
      : json(with_tools_mended(parse_body(text))),
        body(json, ""),
        builder(model),
        model_(model),
        is_chat_(is_chat) {
    constexpr size_t kNameBytes = 256;
    name_ = body.find("model") == nullptr ? model.name : body.text("model").substr(0, kNameBytes);
    streams_ = body.boolean("stream", true);
    builder.is_lenient = true;
    read_options();
    builder.read_logprobs(body);
    if (const Json* format = body.find("format"); format != nullptr && *format != Json("")) {
      if (!format->is_object() && *format != "json")
        body.refuse("format", "must be json or a schema");
      builder.set_schema(format->is_object() ? format : nullptr, "format");
    }
    builder.read_think(body);
  }

  // A request without a prompt only has ollama load the model.
  Order loaded() const {
    Json response = response_for(name_, is_chat_, {});
    response.update(Json{{"done", true}, {"done_reason", "load"}});
    return {.answer = dump_json(response)};
  }

  Order order_for(ServerTask (TaskBuilder::*finish)()) {
    Order order{std::make_shared<ServerTask>((builder.*finish)())};
    order.responder = std::make_unique<Generation>(model_, *order.task, name_, is_chat_, streams_);
    return order;
  }

  const Json json;
  Fields body;
  TaskBuilder builder;

 private:
  void read_options() {
    const Json none = Json::object();
    Fields options = body.object("options").value_or(Fields(none, "options"));
    builder.read_sampling(options, options.integer("num_predict", -1, -2, INT64_MAX));
  }

  const ServedModel& model_;
  std::string name_;
  bool is_chat_;
  bool streams_;
};

Json details_of(const ServedModel& model) {
  return {{"parent_model", ""},
          {"format", "gguf"},
          {"family", model.info.architecture},
          {"families", Json::array({model.info.architecture})},
          {"parameter_size", ""},
          {"quantization_level", ""}};
}

}  // namespace

Order read_chat(std::string_view text, const ServedModel& model) {
  RequestReader request(text, /*is_chat=*/true, model);
  if (request.body.array("messages") == 0) return request.loaded();
  request.builder.read_messages(request.body);
  request.builder.read_tools(request.body);
  return request.order_for(&TaskBuilder::finish_chat);
}

Order read_generate(std::string_view text, const ServedModel& model) {
  RequestReader request(text, /*is_chat=*/false, model);
  Fields& body = request.body;
  for (const char* name : {"images", "context"}) body.allow_only(name, {"[]"});
  body.allow_only("template", {R"("")"});
  const std::string prompt = body.optional_text("prompt");
  const std::string suffix = body.optional_text("suffix");
  const std::string system = body.optional_text("system");
  if (prompt.empty() && suffix.empty()) return request.loaded();
  if (body.boolean("raw", false) || !suffix.empty()) {
    if (!system.empty()) body.refuse("system", "cannot go with raw or a suffix");
    request.builder.add_text_prompt(prompt, suffix);
    return request.order_for(&TaskBuilder::finish_text);
  }
  std::vector<ChatMessage>& messages = request.builder.chat.messages;
  if (!system.empty()) messages.push_back({ChatRole::system, system});
  messages.push_back({ChatRole::user, prompt});
  return request.order_for(&TaskBuilder::finish_chat);
}

Order read_show(std::string_view text, const ServedModel& model) {
  parse_body(text);  // Any model's name means the one that is served.
  Json capabilities = {"completion", "tools"};
  if (model.writer->thought_syntax() != nullptr) capabilities.push_back("thinking");
  if (model.infill) capabilities.push_back("insert");
  const std::string family = model.info.architecture;
  const Json info{{"general.architecture", family},
                  {family + ".block_count", model.info.layers},
                  {family + ".context_length", model.info.trained_context},
                  {family + ".vocab_size", model.info.vocabulary}};
  return {.answer = dump_json(Json{{"modelfile", ""},
                                   {"parameters", ""},
                                   {"template", model.writer->source().jinja},
                                   {"details", details_of(model)},
                                   {"model_info", info},
                                   {"capabilities", capabilities},
                                   {"modified_at", utc_text(model.created)}})};
}

std::string error_json(const HttpError& error) { return dump_json(Json{{"error", error.what()}}); }

std::string models_json(const ServedModel& model) {
  const Json entry{{"name", model.name},
                   {"model", model.name},
                   {"modified_at", utc_text(model.created)},
                   {"expires_at", "2999-01-01T00:00:00Z"},
                   {"size", model.engine.resolution.memory_bytes},
                   {"size_vram", 0},
                   {"digest", hash_of_bytes(model.name, HashKind::sha256)},
                   {"details", details_of(model)}};
  return dump_json(Json{{"models", Json::array({entry})}});
}

std::string version_json(const ServedModel& /*model*/) {
  return dump_json(Json{{"version", kApiVersion}, {"shears", shears_version()}});
}

}  // namespace shears::ollama
