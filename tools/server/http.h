// The server's HTTP: a bounded number of connections, each with a thread and one request at a
// time. No wait for a client is without end.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "tools/server/http_error.h"
#include "tools/support/program/console.h"

namespace shears {

// A client's socket, and the request that has been read from it so far.
class Connection;

// One request and its response.
class Exchange {
 public:
  // It returns whether the client is still there.
  using Write = std::function<bool(std::string_view)>;

  explicit Exchange(Connection& connection) : connection_(connection) {}

  // Reads the head of the connection's next request, and has one of the two set the response.
  // `refuse` is for what `handle` throws, and for a request that is not HTTP. Returns false if the
  // client sent none.
  bool answer(const std::function<void()>& handle,
              const std::function<void(const HttpError&)>& refuse);
  // Returns whether the connection can carry another request.
  bool send_response();
  int status() const { return status_; }
  // Since its head came.
  double seconds() const { return watch_.seconds(); }

  // HEAD counts as GET.
  const std::string& method() const { return method_; }
  // It is percent-decoded, and has no query.
  const std::string& path() const { return path_; }
  // Empty if the request has none of that name.
  std::string header(const char* name) const;
  // Throws HttpError, before it reads anything, unless the headers announce a body that it can
  // take.
  void check_body(uint64_t max_bytes) const;
  std::string read_body(uint64_t max_bytes);
  bool client_left() const;

  // The response is sent, and `produce` is called, by send_response().
  void set_header(const char* name, const std::string& value);
  void respond(int status, const char* type, std::string body);
  void stream(const char* type, std::function<void(const Write&)> produce);

 private:
  void read_head();
  bool send_all(bool stays_open);

  Connection& connection_;
  Stopwatch watch_;
  std::string method_;
  std::string path_;

  int status_ = 200;
  const char* content_type_ = "text/plain";
  std::string header_lines_;
  std::string body_;
  std::function<void(const Write&)> produce_;
};

// Clients that connect wait until an Acceptor takes them.
class Listener {
 public:
  Listener(const std::string& host, size_t port);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int socket() const { return socket_; }
  const std::string& url() const { return url_; }
  bool is_loopback() const;

 private:
  int socket_;
  std::string url_;
};

class Acceptor {
 public:
  using Serve = std::function<void(Connection&)>;

  // What tells every connection how long to wait for its client.
  struct Waits {
    std::chrono::seconds timeout;
    std::atomic<bool> crowded = false;   // Others wait to be accepted.
    std::atomic<bool> stopping = false;  // No more of any request is read.
    std::atomic<bool> closing = false;   // The time to deliver the last responses is over.
  };

  Acceptor(const Listener& listener, size_t max_connections, std::chrono::seconds timeout,
           Serve serve);
  // It cuts short every wait for a client, and waits for `serve` to return.
  ~Acceptor();

 private:
  void accept_until_stopped(int listening, size_t max_connections);

  Waits waits_;
  Serve serve_;
  std::thread thread_;
};

}  // namespace shears
