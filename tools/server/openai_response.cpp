// Writes the responses of OpenAI's API.
#include <algorithm>
#include <cmath>
#include <ctime>
#include <nlohmann/json.hpp>
#include <random>

#include "tools/server/openai.h"
#include "tools/support/files/characters.h"
#include "tools/support/files/json.h"

namespace shears::openai {
namespace {

using Json = nlohmann::ordered_json;

const char* error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

Json to_json(const ServedModel& model) {
  return {{"id", model.name},
          {"object", "model"},
          {"created", model.created},
          {"owned_by", "shears"},
          {"memory_bytes", model.engine.resolution.memory_bytes}};
}

Json to_json(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
}

std::string random_id() {
  std::random_device random;
  std::string id(24, ' ');
  for (char& digit : id) digit = "0123456789abcdef"[random() % 16];
  return id;
}

class Completion final : public Responder {
 public:
  Completion(const ServedModel& model, const ServerTask& task, Style style)
      : model_(model),
        task_(task),
        style_(std::move(style)),
        top_(task.request.sampling.top_logprobs.value_or(0)),
        warning_(warning_of(task)),
        id_((style_.is_chat ? "chatcmpl-" : "cmpl-") + random_id()),
        created_(std::time(nullptr)) {}

  const char* stream_type() const override {
    return style_.streams ? "text/event-stream" : nullptr;
  }

  void write_news(size_t choice, const News& news, const Usage& total, BodyWriter& out) override {
    if (!news.started && !news.error) return out.put(": waiting\n\n");
    const auto event = [&](Json content, std::span<const Logprob> logprobs, Finish finish) {
      out.put("data: ");
      open_response(total, /*has_usage=*/false, out);
      put_choice(choice, style_.is_chat ? "delta" : "text", std::move(content), logprobs, finish,
                 out);
      out.put("]}\n\n");
    };
    const bool begins = news.started && begun_ == choice;
    if (begins) {
      ++begun_;
      text_offset_ = 0;
      if (style_.is_chat) event({{"role", "assistant"}, {"content", ""}}, {}, Finish::not_yet);
    }
    std::vector<Json> pieces = style_.is_chat ? deltas_of(news.reply) : std::vector<Json>();
    if (const std::string text = (begins ? echo_of(choice) : "") + news.reply.content;
        !style_.is_chat && !text.empty()) {
      pieces.emplace_back(text);
    }
    const Json nothing = style_.is_chat ? Json::object() : Json("");
    std::span<const Logprob> logprobs = news.logprobs;
    if (pieces.empty() && !logprobs.empty()) pieces.push_back(nothing);
    for (Json& piece : pieces)
      event(std::move(piece), std::exchange(logprobs, {}), Finish::not_yet);
    if (news.error) return out.put("data: " + error_json(*news.error) + "\n\n");
    if (news.finish == Finish::not_yet) return;
    event(nothing, {}, news.finish);
    if (choice + 1 < task_.choices()) return;
    if (style_.streams_usage) {
      out.put("data: ");
      open_response(total, /*has_usage=*/true, out);
      out.put("]}\n\n");
    }
    out.put("data: [DONE]\n\n");
  }

  void write_whole(std::vector<News>& choices, const Usage& total, BodyWriter& out) override {
    open_response(total, /*has_usage=*/true, out);
    size_t index = 0;
    for (size_t first = 0; first < choices.size(); first += task_.replies_each) {
      const std::span replies = std::span(choices).subspan(first, task_.replies_each);
      if (style_.kept_replies < replies.size()) {
        std::ranges::stable_sort(replies, std::greater(),
                                 [&](const News& news) { return mean_logprob(news); });
      }
      for (const News& news : replies.first(style_.kept_replies)) {
        if (index > 0) out.put(",");
        text_offset_ = 0;
        put_choice(
            index++, style_.is_chat ? "message" : "text",
            style_.is_chat ? message_of(news.reply) : Json(echo_of(first) + news.reply.content),
            news.logprobs, news.finish, out);
      }
    }
    out.put("]}");
  }

 private:
  // Up to the list of choices.
  void open_response(const Usage& usage, bool has_usage, BodyWriter& out) const {
    const char* chat_object = style_.streams ? "chat.completion.chunk" : "chat.completion";
    Json response{{"id", id_},
                  {"object", style_.is_chat ? chat_object : "text_completion"},
                  {"created", created_},
                  {"model", model_.name}};
    describe_memory(usage, warning_, response);
    if (has_usage || style_.streams_usage) response["usage"] = has_usage ? to_json(usage) : Json();
    out.open_object(response);
    out.put(R"(,"choices":[)");
  }

  void put_choice(size_t index, const char* name, Json content, std::span<const Logprob> logprobs,
                  Finish finish, BodyWriter& out) {
    const char* reasons[] = {nullptr, "stop", "length",
                             style_.has_functions ? "function_call" : "tool_calls"};
    const char* reason = reasons[static_cast<size_t>(finish)];
    out.open_object({{"index", index},
                     {name, std::move(content)},
                     {"finish_reason", reason == nullptr ? Json() : Json(reason)}});
    out.put(R"(,"logprobs":)");
    if (!style_.shows_logprobs || (style_.streams && logprobs.empty())) {
      out.put("null");
    } else if (style_.is_chat) {
      out.put(R"({"refusal":null,"content":)");
      out.put_logprobs(model_.engine.get(), logprobs, top_);
      out.put("}");
    } else {
      put_columns(logprobs, out);
    }
    out.put("}");
  }

  // The logprobs of a completion. The first token of a prompt has none.
  void put_columns(std::span<const Logprob> logprobs, BodyWriter& out) {
    const auto column = [&](const char* opening, const auto& json_of) {
      out.put(opening);
      for (size_t i = 0; i < logprobs.size(); i += 1 + top_) {
        out.put((i == 0 ? "" : ",") + dump_json(Json(json_of(logprobs.subspan(i, 1 + top_)))));
      }
    };
    using Row = std::span<const Logprob>;
    column(R"({"tokens":[)", [&](Row row) { return text_of(row[0].token); });
    column(R"(],"token_logprobs":[)", [&](Row row) { return row[0].value; });
    column(R"(],"top_logprobs":[)", [&](Row row) {
      Json likeliest;
      if (std::isnan(row[0].value)) return likeliest;
      for (const Logprob entry : row.subspan(1))
        likeliest.emplace(text_of(entry.token), entry.value);
      likeliest.emplace(text_of(row[0].token), row[0].value);
      return likeliest;
    });
    column(R"(],"text_offset":[)", [&](Row row) {
      const size_t size = count_characters(spelling_of(model_.engine.get(), row[0].token));
      return std::exchange(text_offset_, text_offset_ + size);
    });
    out.put("]}");
  }

  std::string text_of(shears_token token) const {
    return valid_utf8(spelling_of(model_.engine.get(), token));
  }

  std::string echo_of(size_t choice) const {
    if (!style_.echoes) return "";
    std::string text = task_.prompt_of(choice).text;
    for (const shears_token token : task_.prompt_of(choice).tokens)
      text += spelling_of(model_.engine.get(), token);
    return text;
  }

  double mean_logprob(const News& news) const {
    const uint64_t tokens = news.usage.completion_tokens;
    double sum = 0;
    for (size_t i = 1; i <= tokens; ++i)
      sum += news.logprobs[news.logprobs.size() - i * (1 + top_)].value;
    return tokens == 0 ? -HUGE_VAL : sum / static_cast<double>(tokens);
  }

  // ---- Chats

  bool is_custom(const ToolCall& call) const {
    return std::ranges::count(style_.custom_tools, call.name) > 0;
  }

  // Of a whole call, or of a piece of one. That of a custom tool must be whole.
  Json call_json(const ToolCall& call) const {
    const char* type = is_custom(call) ? "custom" : "function";
    Json json = call.name.empty() ? Json::object() : Json{{"id", call.id}, {"type", type}};
    if (!call.name.empty()) json[type]["name"] = call.name;
    if (!is_custom(call)) json[type]["arguments"] = call.arguments;
    if (is_custom(call))
      json[type]["input"] = parse_ordered_json(call.arguments, "a call")["input"];
    return json;
  }

  void add_call(const ToolCall& call, Json& message) const {
    Json json = call_json(call);
    if (style_.has_functions) {
      message["function_call"] = std::move(json["function"]);
      return;
    }
    if (style_.streams) json["index"] = call.index;
    message["tool_calls"].push_back(std::move(json));
  }

  Json message_of(const Reply& reply) const {
    const bool has_text = !reply.content.empty() || reply.calls.empty() || !reply.calls[0].is_whole;
    Json message{{"role", "assistant"},
                 {"content", has_text ? Json(reply.content) : Json()},
                 {"refusal", nullptr}};
    if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
    for (const ToolCall& call : reply.calls) {
      if (call.is_whole) add_call(call, message);
    }
    return message;
  }

  // As from OpenAI, each has one thing, and a call's name comes before any of its arguments.
  std::vector<Json> deltas_of(const Reply& piece) {
    std::vector<Json> deltas;
    if (!piece.reasoning.empty()) deltas.push_back({{"reasoning_content", piece.reasoning}});
    if (!piece.content.empty()) deltas.push_back({{"content", piece.content}});
    for (const ToolCall& call : piece.calls) {
      if (!call.name.empty()) custom_ = {};
      if (is_custom(call) || !custom_.calls.empty()) {
        custom_.append({.calls = {call}});
        if (call.is_whole) add_call(custom_.calls[0], deltas.emplace_back());
        continue;
      }
      if (!call.name.empty()) add_call({call.index, call.id, call.name}, deltas.emplace_back());
      if (!call.arguments.empty())
        add_call({.index = call.index, .arguments = call.arguments}, deltas.emplace_back());
    }
    return deltas;
  }

  const ServedModel& model_;
  const ServerTask& task_;
  Style style_;
  size_t top_;
  std::string warning_;
  std::string id_;
  int64_t created_;
  size_t begun_ = 0;  // The choices whose stream has.
  size_t text_offset_ = 0;
  Reply custom_;  // The call of a custom tool that is under way.
};

}  // namespace

std::unique_ptr<Responder> make_responder(const ServedModel& model, const ServerTask& task,
                                          Style style) {
  return std::make_unique<Completion>(model, task, std::move(style));
}

std::string error_json(const HttpError& error) {
  return dump_json(Json{{"error",
                         {{"message", error.what()},
                          {"type", error_type(error.status)},
                          {"param", error.param.empty() ? Json() : Json(error.param)},
                          {"code", error.code}}}});
}

std::string model_json(const ServedModel& model) { return dump_json(to_json(model)); }

std::string models_json(const ServedModel& model) {
  return dump_json(Json{{"object", "list"}, {"data", Json::array({to_json(model)})}});
}

}  // namespace shears::openai
