// One line on standard error for each request. It has nothing that a client wrote.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "tools/server/job.h"

namespace shears {

class RequestLog {
 public:
  struct Entry {
    std::string method;
    const char* path = "-";  // That of a route, if the request had one.
    int status = 0;
    double seconds = 0;
    std::optional<Usage> usage{};
    std::optional<HttpError> error{};  // That of a stream comes after its status.
  };

  // It never waits for a reader, and counts the lines that had no room.
  void write(const Entry& entry);

 private:
  std::mutex mutex_;
  uint64_t dropped_ = 0;
  bool has_advised_ = false;
};

// As in 2025-03-05T14:00:00Z.
std::string utc_text(int64_t seconds);

}  // namespace shears
