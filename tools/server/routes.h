// What the server answers at each path. The threads of all connections share it.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "tools/server/access.h"
#include "tools/server/http.h"
#include "tools/server/metrics.h"
#include "tools/server/request_log.h"
#include "tools/server/responder.h"
#include "tools/server/served_model.h"

namespace shears {

class Routes {
 public:
  using Read = Order (*)(std::string_view body, const ServedModel& model);

  Routes(const ServeFlags& given, const ServedModel& model, JobQueue& queue, Metrics& metrics);

  // Answers its requests, until it is closed.
  void serve(Connection& connection);

 private:
  void route(Exchange& exchange, RequestLog::Entry& entry);
  void post(Exchange& exchange, Read read, RequestLog::Entry& entry);

  const ServedModel& model_;
  Access access_;
  JobQueue& queue_;
  Metrics& metrics_;
  std::optional<RequestLog> log_;
  std::mutex parsing_;  // The plan has the memory for one at a time.
};

}  // namespace shears
