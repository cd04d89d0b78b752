// Accepts a bounded number of connections, and serves each on a thread of its own.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <thread>

#include "tools/server/connection.h"

namespace shears {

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

  Acceptor(const Listener& listener, size_t max_connections, std::chrono::seconds patience,
           Serve serve);
  // It cuts short every wait for a client, and waits for `serve` to return.
  ~Acceptor();

 private:
  void accept_until_stopped(int listening, size_t max_connections);

  Connection::Terms terms_;
  Serve serve_;
  std::thread thread_;
};

}  // namespace shears
