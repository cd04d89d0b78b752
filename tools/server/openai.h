// Requests and responses, as OpenAI's API words them. docs/server.md lists the fields.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tools/server/job.h"
#include "tools/support/engine/request_flags.h"

namespace shears {

// What the server's flags and its model say of every request.
struct RequestDefaults {
  const RequestFlags& flags;  // Their -n is a limit too.
  bool has_raw_turns;
};

// How the response is sent.
struct ResponseForm {
  bool is_chat = false;
  bool streams = false;
  bool streams_usage = false;
};

struct CompletionRequest {
  // Throws HttpError.
  static CompletionRequest parse(std::string_view text, bool is_chat,
                                 const RequestDefaults& defaults);

  ResponseForm form;
  Request request;
};

struct ModelCard {
  std::string name;
  int64_t created;  // In seconds since 1970.
};

std::string error_json(const HttpError& error);
std::string model_json(const ModelCard& model);
std::string models_json(const ModelCard& model);

class Completion {
 public:
  Completion(const ModelCard& model, ResponseForm form);

  // For the news that ends a reply that is not streamed.
  std::string json(const Outbox::News& news) const;
  // The server-sent events for each news in turn.
  std::string events(const Outbox::News& news);

 private:
  std::string wrap(nlohmann::ordered_json choice, const Usage& usage) const;

  const ModelCard& model_;
  ResponseForm form_;
  std::string id_;
  int64_t created_;
  bool has_begun_ = false;
};

}  // namespace shears
