// What the server answers at each path. The threads of all connections share it.
#pragma once

#include <mutex>
#include <string>

#include "tools/server/http.h"
#include "tools/server/job.h"
#include "tools/server/metrics.h"
#include "tools/server/openai.h"
#include "tools/server/serve_flags.h"
#include "tools/support/files/digest.h"

namespace shears {

class Routes {
 public:
  Routes(const ServeFlags& given, bool has_raw_turns, JobQueue& queue, Metrics& metrics);

  void serve(Connection& connection);

 private:
  void route(Exchange& exchange);
  void authorize(const Exchange& exchange) const;
  void complete(Exchange& exchange, bool is_chat);
  CompletionRequest read_request(Exchange& exchange, bool is_chat);
  void respond(Exchange& exchange, int status, std::string json);
  void refuse(Exchange& exchange, const HttpError& error);

  ModelCard model_;
  std::optional<Digest> key_;
  uint64_t body_bytes_;
  RequestDefaults defaults_;
  JobQueue& queue_;
  Metrics& metrics_;
  std::mutex parsing_;  // The plan has the memory for one at a time.
};

}  // namespace shears
