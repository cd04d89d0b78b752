// Writes the responses of OpenAI's API.
#include <ctime>
#include <nlohmann/json.hpp>
#include <random>

#include "tools/server/openai.h"
#include "tools/support/files/json.h"

namespace shears {
namespace {

using Json = nlohmann::ordered_json;

std::string event(const std::string& data) { return "data: " + data + "\n\n"; }

Json or_null(const char* text) { return text == nullptr || *text == '\0' ? Json() : Json(text); }

const char* error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

Json to_json(const ModelCard& model) {
  return {
      {"id", model.name}, {"object", "model"}, {"created", model.created}, {"owned_by", "shears"}};
}

Json to_json(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
}

Json choice(const char* name, Json content, const char* finish_reason) {
  return {{"index", 0},
          {name, std::move(content)},
          {"logprobs", nullptr},
          {"finish_reason", or_null(finish_reason)}};
}

std::string random_id() {
  std::random_device random;
  std::string id(24, ' ');
  for (char& digit : id) digit = "0123456789abcdef"[random() % 16];
  return id;
}

}  // namespace

std::string error_json(const HttpError& error) {
  return dump_json(Json{{"error",
                         {{"message", error.what()},
                          {"type", error_type(error.status)},
                          {"param", or_null(error.param.c_str())},
                          {"code", error.code}}}});
}

std::string model_json(const ModelCard& model) { return dump_json(to_json(model)); }

std::string models_json(const ModelCard& model) {
  return dump_json(Json{{"object", "list"}, {"data", Json::array({to_json(model)})}});
}

Completion::Completion(const ModelCard& model, ResponseForm form)
    : model_(model),
      form_(form),
      id_((form.is_chat ? "chatcmpl-" : "cmpl-") + random_id()),
      created_(std::time(nullptr)) {}

// Without a choice, it is the chunk that ends a stream with the usage.
std::string Completion::wrap(Json choice, const Usage& usage) const {
  const char* chat_object = form_.streams ? "chat.completion.chunk" : "chat.completion";
  const bool has_usage = !form_.streams || choice.is_null();
  Json body{{"id", id_},
            {"object", form_.is_chat ? chat_object : "text_completion"},
            {"created", created_},
            {"model", model_.name},
            {"choices", Json::array()},
            {"evicted", usage.evicted},
            {"recalled_tokens", usage.recalled_tokens},
            {"pinned", usage.pinned}};
  if (usage.unpinned > 0) {
    body["unpinned"] = usage.unpinned;
    body["warning"] =
        "only the first " + std::to_string(usage.pinned) + " of the system prompt's " +
        std::to_string(usage.pinned + usage.unpinned) +
        " tokens are pinned, so the rest may be evicted; a server with a larger -c or "
        "--memory pins more";
  }
  if (!choice.is_null()) body["choices"].push_back(std::move(choice));
  if (has_usage || form_.streams_usage) body["usage"] = has_usage ? to_json(usage) : Json();
  return dump_json(body);
}

std::string Completion::json(const Outbox::News& news) const {
  if (!form_.is_chat) return wrap(choice("text", news.text, news.finish_reason), news.usage);
  Json message{{"role", "assistant"}, {"content", news.text}, {"refusal", nullptr}};
  return wrap(choice("message", std::move(message), news.finish_reason), news.usage);
}

std::string Completion::events(const Outbox::News& news) {
  if (!news.started && !news.error) return ": waiting\n\n";
  std::string events;
  const auto add = [&](Json content, const char* finish_reason) {
    const char* name = form_.is_chat ? "delta" : "text";
    events += event(wrap(choice(name, std::move(content), finish_reason), news.usage));
  };
  if (news.started && !std::exchange(has_begun_, true) && form_.is_chat)
    add({{"role", "assistant"}, {"content", ""}}, nullptr);
  if (!news.text.empty())
    add(form_.is_chat ? Json{{"content", news.text}} : Json(news.text), nullptr);
  if (news.error) return events + event(error_json(*news.error));
  if (news.finish_reason == nullptr) return events;
  add(form_.is_chat ? Json::object() : Json(""), news.finish_reason);
  if (form_.streams_usage) events += event(wrap({}, news.usage));
  return events + event("[DONE]");
}

}  // namespace shears
