// One HTTP request and its response. A connection carries no second one, so none lingers.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tools/server/connection.h"
#include "tools/server/http_error.h"

namespace httplib {
class ContentReader;
struct Request;
struct Response;
}  // namespace httplib

namespace shears {

class Exchange {
 public:
  // It returns whether the client is still there.
  using Write = std::function<bool(std::string_view)>;

  struct Handlers {
    std::function<void(Exchange&)> request;
    // For what `request` throws, and for a request that is not HTTP.
    std::function<void(Exchange&, const HttpError&)> error;
  };

  static void serve(Connection& connection, const Handlers& handlers);

  // HEAD counts as GET.
  const std::string& method() const { return method_; }
  const std::string& path() const { return path_; }
  std::string header(const char* name) const;
  // Throws HttpError, before it reads anything, unless the headers announce a body that it can
  // take.
  void check_body(uint64_t max_bytes) const;
  std::string read_body(uint64_t max_bytes);
  bool client_left() const { return connection_.peer_left(); }

  void set_header(const char* name, const std::string& value);
  void respond(int status, const char* type, std::string body);
  // `produce` is called once the handler has returned.
  void stream(const char* type, std::function<void(const Write&)> produce);

 private:
  class Parser;

  explicit Exchange(Connection& connection) : connection_(connection) {}

  void take_head(httplib::Request& request);
  void handle(const Handlers& handlers);

  Connection& connection_;
  std::string method_;
  std::string path_;
  bool has_unread_input_ = true;
  const httplib::Request* request_ = nullptr;
  const httplib::ContentReader* body_ = nullptr;
  httplib::Response* response_ = nullptr;
};

}  // namespace shears
