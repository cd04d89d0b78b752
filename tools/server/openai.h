// Requests and responses, as OpenAI's API words them. docs/server.md lists the fields.
#pragma once

#include <string>
#include <vector>

#include "tools/server/responder.h"
#include "tools/server/served_model.h"

namespace shears::openai {

// Both throw HttpError.
Order read_chat(std::string_view text, const ServedModel& model);
Order read_completion(std::string_view text, const ServedModel& model);

// What a request says of its response.
struct Style {
  bool is_chat = false;
  bool streams = false;
  bool streams_usage = false;
  bool shows_logprobs = false;
  bool echoes = false;
  size_t kept_replies = 1;     // Of each prompt's, the likeliest.
  bool has_functions = false;  // The form of calls from before `tools`.
  std::vector<std::string> custom_tools{};
};

// `task` outlives it.
std::unique_ptr<Responder> make_responder(const ServedModel& model, const ServerTask& task,
                                          Style style);

std::string error_json(const HttpError& error);
std::string model_json(const ServedModel& model);
std::string models_json(const ServedModel& model);

}  // namespace shears::openai
