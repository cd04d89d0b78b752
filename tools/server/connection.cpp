#include "tools/server/connection.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace shears {
namespace {

using namespace std::chrono_literals;

constexpr int kPollMilliseconds = 50;
// A client that has been silent for this long gives way to those that wait.
constexpr auto kCrowdedPatience = 1s;

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Connection::~Connection() { close(socket_); }

ssize_t Connection::read(std::span<char> room) {
  if (allowed_bytes_ == 0) return -1;
  if (buffered_.empty()) {
    const ssize_t received = receive();
    if (received <= 0) return received;
  }
  const size_t count = buffered_.copy(room.data(), std::min<uint64_t>(room.size(), allowed_bytes_));
  buffered_.remove_prefix(count);
  allowed_bytes_ -= count;
  return static_cast<ssize_t>(count);
}

ssize_t Connection::receive() {
  const Clock::time_point deadline = std::min(read_deadline_, Clock::now() + terms_.patience);
  while (Clock::now() < deadline && !terms_.stopping) {
    const ssize_t count = recv(socket_, buffer_.data(), buffer_.size(), 0);
    if (count > 0) buffered_ = {buffer_.data(), static_cast<size_t>(count)};
    if (count >= 0 || !must_wait()) return count;
    if (!wait_for(POLLIN, deadline)) break;
  }
  return -1;
}

bool Connection::write(std::string_view bytes) {
  const Clock::time_point deadline = Clock::now() + terms_.patience;
  while (!bytes.empty()) {
    const ssize_t count = send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (!must_wait() || !wait_for(POLLOUT, deadline)) {
      return false;
    }
  }
  return true;
}

bool Connection::peer_left() const {
  pollfd watched{socket_, POLLRDHUP, 0};
  return poll(&watched, 1, 0) > 0;
}

void Connection::discard_input() {
  shutdown(socket_, SHUT_WR);
  allow_time(1);
  while (receive() > 0) continue;
}

bool Connection::wait_for(short events, Clock::time_point deadline) const {
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start; now < deadline; now = Clock::now()) {
    pollfd watched{socket_, events, 0};
    if (poll(&watched, 1, kPollMilliseconds) > 0) return true;
    if (terms_.stopping || (terms_.crowded && now - start >= kCrowdedPatience)) break;
  }
  return false;
}

}  // namespace shears
