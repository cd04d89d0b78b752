// GET requests to the hub, repeated through the faults that pass.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "tools/support/program/failure.h"

namespace shears {

using Headers = std::map<std::string, std::string>;  // By lower-case name.

// Where a body goes. Both functions may throw.
struct Receiver {
  static constexpr uint64_t kNoEnd = UINT64_MAX;

  // It is called before each attempt, and returns how many bytes it holds and needs no more.
  std::function<uint64_t()> resume;
  std::function<void(std::string_view)> append;
  uint64_t end = kNoEnd;  // The server is asked for no byte from here on, but it may send them.
};

// The hub answered that the caller may not have this.
struct AccessRefused : Failure {
  using Failure::Failure;
};

// The hub answered that it has no such thing.
struct NotOnHub : Failure {
  using Failure::Failure;
};

// It takes the endpoint, token, proxy and certificates from the environment (docs/downloads.md).
class HubConnection {
 public:
  HubConnection();

  // Fetches `path` under the endpoint, following redirects, or throws a Failure that says what to
  // do. Returns the headers of the last response.
  Headers get(const std::string& path, const Receiver& receiver);

 private:
  struct Curl {
    Curl();
    ~Curl();
    void* handle;
  };

  Curl curl_;
  std::string endpoint_;
  std::string token_;
  bool has_answered_ = false;
};

}  // namespace shears
