// A client's socket, on which no wait is without end.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>

namespace shears {

class Connection {
 public:
  // What all connections share.
  struct Terms {
    std::chrono::seconds patience;
    std::atomic<bool> crowded = false;  // Others wait to be accepted.
    std::atomic<bool> stopping = false;
  };

  // It owns the socket, which does not block.
  Connection(int socket, const Terms& terms) : socket_(socket), terms_(terms) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // From now on it reads at most `bytes`, or for at most `patiences` times the patience.
  void allow_bytes(uint64_t bytes) { allowed_bytes_ = bytes; }
  void allow_time(int patiences) { read_deadline_ = Clock::now() + patiences * terms_.patience; }
  // Returns the number of bytes, which is 0 at the end and -1 for a failure.
  ssize_t read(std::span<char> room);
  bool write(std::string_view bytes);
  bool peer_left() const;
  // To close with input unread would reset the connection, and could destroy the response.
  void discard_input();

  int socket() const { return socket_; }

 private:
  using Clock = std::chrono::steady_clock;

  ssize_t receive();
  bool wait_for(short events, Clock::time_point deadline) const;

  int socket_;
  const Terms& terms_;
  uint64_t allowed_bytes_ = 0;
  Clock::time_point read_deadline_;
  std::array<char, 4096> buffer_{};
  std::string_view buffered_;
};

}  // namespace shears
