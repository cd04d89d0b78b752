#include "tools/server/listener.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <future>
#include <memory>
#include <vector>

#include "tools/support/program/failure.h"

namespace shears {
namespace {

using namespace std::chrono_literals;

constexpr int kAcceptMilliseconds = 100;
constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

void enable(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof(on));
}

int listen_on(const std::string& host, const std::string& port) {
  const std::string subject =
      std::string("cannot listen on ") + Printable(host).c_str() + " port " + port + ": ";
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); code != 0) {
    throw Failure(subject + gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);
  int cause = 0;
  for (; found != nullptr && cause != EADDRINUSE; found = found->ai_next) {
    const int made = socket(found->ai_family, SOCK_STREAM | kSocketFlags, 0);
    enable(made, SOL_SOCKET, SO_REUSEADDR);
    if (bind(made, found->ai_addr, found->ai_addrlen) == 0 && listen(made, SOMAXCONN) == 0)
      return made;
    cause = errno;
    close(made);
  }
  throw Failure(subject + std::strerror(cause));
}

std::string url_of(int socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getsockname(socket, address, &size);
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string name = host.data();
  return "http://" + (storage.ss_family == AF_INET6 ? "[" + name + "]" : name) + ":" + port.data();
}

}  // namespace

Listener::Listener(const std::string& host, size_t port)
    : socket_(listen_on(host, std::to_string(port))), url_(url_of(socket_)) {}

Listener::~Listener() { close(socket_); }

bool Listener::is_loopback() const {
  return url_.starts_with("http://127.") || url_.starts_with("http://[::1]");
}

Acceptor::Acceptor(const Listener& listener, size_t max_connections, std::chrono::seconds patience,
                   Serve serve)
    : terms_{patience},
      serve_(std::move(serve)),
      thread_(&Acceptor::accept_until_stopped, this, listener.socket(), max_connections) {}

Acceptor::~Acceptor() {
  terms_.stopping = true;
  thread_.join();
}

void Acceptor::accept_until_stopped(int listening, size_t max_connections) {
  std::vector<std::future<void>> open;
  open.reserve(max_connections);
  while (!terms_.stopping) {
    pollfd watched{listening, POLLIN, 0};
    const bool one_waits = poll(&watched, 1, kAcceptMilliseconds) > 0;
    std::erase_if(
        open, [](const auto& served) { return served.wait_for(0s) == std::future_status::ready; });
    const bool has_room = open.size() < max_connections;
    const int accepted =
        one_waits && has_room ? accept4(listening, nullptr, nullptr, kSocketFlags) : -1;
    terms_.crowded = one_waits && accepted < 0;
    if (terms_.crowded) std::this_thread::sleep_for(2ms);
    if (accepted < 0) continue;

    enable(accepted, IPPROTO_TCP, TCP_NODELAY);
    try {
      open.push_back(std::async(std::launch::async, [this, accepted] {
        Connection connection(accepted, terms_);
        serve_(connection);
      }));
    } catch (const std::system_error&) {
      close(accepted);  // The system has no thread to spare.
    }
  }
}

}  // namespace shears
