// The bodies of responses, as OpenAI's API words them.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tools/server/job.h"

namespace shears {

struct ModelCard {
  std::string name;
  int64_t created;  // In seconds since 1970.
};

std::string error_json(const HttpError& error);
std::string model_json(const ModelCard& model);
std::string models_json(const ModelCard& model);

class Completion {
 public:
  Completion(const ModelCard& model, Request::Form form);

  // For the news that ends a reply that is not streamed.
  std::string json(const Outbox::News& news) const;
  // The server-sent events for each news in turn.
  std::string events(const Outbox::News& news);

 private:
  std::string wrap(nlohmann::ordered_json choice, const Usage& usage) const;

  const ModelCard& model_;
  Request::Form form_;
  std::string id_;
  int64_t created_;
  bool has_begun_ = false;
};

}  // namespace shears
