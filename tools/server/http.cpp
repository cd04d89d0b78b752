#include "tools/server/http.h"

#include <http_parser.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <future>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tools/support/files/characters.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

using namespace std::chrono_literals;
using SocketClock = std::chrono::steady_clock;

constexpr int kSocketPollMilliseconds = 50;
constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr size_t kReceiveBytes = 4096;
constexpr int kBodyTimeouts = 6;  // A body may take this many times as long as a head.
// A client that has been silent for this long gives way to those that wait.
constexpr auto kCrowdedTimeout = 1s;
// A server that is stopping gives its clients this long to take their responses.
constexpr auto kShutdownTimeout = 1s;

bool would_block() { return errno == EAGAIN || errno == EINTR; }

HttpError bad_http(const std::string& message) { return {400, "bad_request", message}; }

HttpError body_too_large(uint64_t max_bytes) {
  return {413, "request_too_large",
          "the body has more than the " + std::to_string(max_bytes) + " bytes of --max-body"};
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    uint8_t byte = 0;
    const bool escaped =
        text.size() >= 3 && text[0] == '%' &&
        std::from_chars(&text[1], text.data() + 3, byte, 16).ptr == text.data() + 3;
    decoded += escaped ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  return decoded;
}

std::string as_http_chunk(std::string_view bytes) {
  std::array<char, 2 * sizeof(size_t)> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), bytes.size(), 16).ptr;
  return std::string(digits.data(), end).append("\r\n").append(bytes).append("\r\n");
}

// What http-parser has made of the bytes that it was fed.
class IncomingRequest {
 public:
  IncomingRequest() {
    http_parser_init(&parser, HTTP_REQUEST);
    parser.data = this;
  }
  IncomingRequest(const IncomingRequest&) = delete;
  IncomingRequest& operator=(const IncomingRequest&) = delete;

  // Returns how many of them it took.
  size_t feed(std::string_view bytes) {
    http_parser_settings settings{};
    settings.on_url = forward<&IncomingRequest::take_target>;
    settings.on_header_field = forward<&IncomingRequest::take_name>;
    settings.on_header_value = forward<&IncomingRequest::take_value>;
    settings.on_body = forward<&IncomingRequest::take_body>;
    settings.on_headers_complete = [](http_parser* from) {
      static_cast<IncomingRequest*>(from->data)->has_head = true;
      return 0;
    };
    settings.on_message_complete = [](http_parser* from) {
      static_cast<IncomingRequest*>(from->data)->is_complete = true;
      http_parser_pause(from, 1);  // What follows is the next request.
      return 0;
    };
    return http_parser_execute(&parser, &settings, bytes.data(), bytes.size());
  }
  bool can_go_on() const { return HTTP_PARSER_ERRNO(&parser) == HPE_OK; }

  http_parser parser{};
  std::string target;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
  bool has_head = false;
  bool is_complete = false;

 private:
  // An exception must not unwind through the parser.
  template <void (IncomingRequest::*take)(std::string_view)>
  static int forward(http_parser* from, const char* bytes, size_t size) {
    try {
      (static_cast<IncomingRequest*>(from->data)->*take)({bytes, size});
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;
    }
  }

  // Each part may come in pieces. The trailers of a chunked body are not kept.
  void take_target(std::string_view piece) { target += piece; }
  void take_name(std::string_view piece) {
    if (has_head) return;
    if (!std::exchange(in_name_, true)) headers.emplace_back();
    headers.back().first += piece;
  }
  void take_value(std::string_view piece) {
    in_name_ = false;
    if (!has_head && !headers.empty()) headers.back().second += piece;
  }
  void take_body(std::string_view piece) { body += piece; }

  bool in_name_ = false;
};

void enable_option(int socket, int level, int option) {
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
    enable_option(made, SOL_SOCKET, SO_REUSEADDR);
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

class Connection {
 public:
  // It owns the socket, which does not block.
  Connection(int socket, const Acceptor::Waits& waits) : socket_(socket), waits_(waits) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { close(socket_); }

  void begin_request() {
    is_reused_ = request_.has_value();
    request_.emplace();
    received_bytes_ = 0;
  }
  IncomingRequest& request() { return *request_; }
  // Whether it has carried a request, and nothing has come since.
  bool is_idle() const { return is_reused_ && received_bytes_ == 0; }
  bool should_close() const { return waits_.crowded || waits_.stopping; }
  std::chrono::seconds timeout() const { return waits_.timeout; }
  uint64_t received_bytes() const { return received_bytes_; }
  SocketClock::time_point deadline(int timeouts = 1) const {
    return SocketClock::now() + timeouts * waits_.timeout;
  }

  // Parses up to `max_bytes` more of the request. Throws HttpError if none come in time or what
  // came was not HTTP, with `complaint` unless the cause is that the server is stopping.
  void read_more(size_t max_bytes, SocketClock::time_point until, const char* complaint) {
    if (!request_->can_go_on() || max_bytes == 0) throw bad_http(complaint);
    if (unread_.empty()) unread_ = receive(max_bytes, until, waits_.stopping);
    if (unread_.empty()) throw waits_.stopping ? shutting_down() : bad_http(complaint);
    if (is_idle()) {  // Some clients end a body with a line end that it does not count.
      unread_.remove_prefix(std::min(unread_.size(), unread_.find_first_not_of("\r\n")));
      if (unread_.empty()) return;
    }
    const size_t taken = request_->feed(unread_);
    received_bytes_ += std::max<size_t>(taken, 1);
    unread_.remove_prefix(taken);
  }

  bool write(std::string_view bytes) const {
    const SocketClock::time_point until = deadline();
    while (!bytes.empty()) {
      const ssize_t count = send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count >= 0) {
        bytes.remove_prefix(static_cast<size_t>(count));
      } else if (!would_block() || !wait_for(POLLOUT, until, waits_.closing)) {
        return false;
      }
    }
    return true;
  }

  bool peer_left() const {
    pollfd watched{socket_, POLLRDHUP, 0};
    return poll(&watched, 1, 0) > 0;
  }

  // To close with input unread would reset the connection, and could destroy the response.
  void discard_input() {
    shutdown(socket_, SHUT_WR);
    const SocketClock::time_point until = deadline();
    while (!receive(kReceiveBytes, until, waits_.closing).empty()) continue;
  }

 private:
  // Empty at the end of the input, and after any failure.
  std::string_view receive(size_t max_bytes, SocketClock::time_point until,
                           const std::atomic<bool>& give_up) {
    until = std::min(until, deadline());
    while (SocketClock::now() < until && !give_up) {
      const ssize_t count = recv(socket_, buffer_.data(), std::min(max_bytes, buffer_.size()), 0);
      if (count >= 0) return {buffer_.data(), static_cast<size_t>(count)};
      if (!would_block() || !wait_for(POLLIN, until, give_up)) break;
    }
    return {};
  }

  bool wait_for(short events, SocketClock::time_point until,
                const std::atomic<bool>& give_up) const {
    const SocketClock::time_point start = SocketClock::now();
    for (SocketClock::time_point now = start; now < until; now = SocketClock::now()) {
      pollfd watched{socket_, events, 0};
      if (poll(&watched, 1, kSocketPollMilliseconds) > 0) return true;
      if (give_up || (waits_.crowded && now - start >= kCrowdedTimeout)) break;
    }
    return false;
  }

  int socket_;
  const Acceptor::Waits& waits_;
  std::optional<IncomingRequest> request_;
  bool is_reused_ = false;
  uint64_t received_bytes_ = 0;  // Of that request.
  std::array<char, kReceiveBytes> buffer_{};
  std::string_view unread_;  // Of the buffer.
};

bool Exchange::answer(const std::function<void()>& handle,
                      const std::function<void(const HttpError&)>& refuse) {
  try {
    read_head();
    handle();
  } catch (const HttpError& error) {
    // A new client that has said nothing is told only of a shutdown, since its request may be on
    // its way.
    if (connection_.received_bytes() == 0 && (error.status != 503 || connection_.is_idle()))
      return false;
    refuse(error);
  } catch (const std::bad_alloc&) {
    refuse({503, "out_of_memory", "the server is out of memory"});
  } catch (const std::exception& error) {
    refuse({500, "internal_error", error.what()});
  }
  return true;
}

void Exchange::read_head() {
  connection_.begin_request();
  const IncomingRequest& request = connection_.request();
  for (auto until = connection_.deadline(); !request.has_head;) {
    const bool was_idle = connection_.is_idle();
    connection_.read_more(static_cast<size_t>(limits::kHttpHeadBytes -
                                              std::min<uint64_t>(limits::kHttpHeadBytes,
                                                                 connection_.received_bytes())),
                          until,
                          "this is not an HTTP request, or its headers are too long, came too "
                          "slowly or have a Content-Length that is not a number");
    if (was_idle && !connection_.is_idle()) until = connection_.deadline();
  }
  watch_ = {};
  const auto method = static_cast<http_method>(request.parser.method);
  method_ = http_method_str(method == HTTP_HEAD ? HTTP_GET : method);
  path_ = percent_decoded(request.target.substr(0, request.target.find_first_of("?#")));
}

std::string Exchange::header(const char* name) const {
  for (const auto& [field, value] : connection_.request().headers) {
    if (strcasecmp(field.c_str(), name) == 0) return std::string(trimmed(value));
  }
  return "";
}

void Exchange::check_body(uint64_t max_bytes) const {
  if (const std::string encoding = header("Content-Encoding");
      !encoding.empty() && encoding != "identity") {
    throw bad_http("a body with a Content-Encoding is not supported");
  }
  if (lower_case(header("Transfer-Encoding")) == "chunked") return;
  const std::string length = header("Content-Length");
  uint64_t bytes = 0;
  if (std::from_chars(length.data(), length.data() + length.size(), bytes).ec != std::errc()) {
    throw bad_http("the request needs a body, and a Content-Length that is a number");
  }
  if (bytes > max_bytes) throw body_too_large(max_bytes);
}

std::string Exchange::read_body(uint64_t max_bytes) {
  IncomingRequest& request = connection_.request();
  if (!request.is_complete && lower_case(header("Expect")) == "100-continue") {
    connection_.write("HTTP/1.1 100 Continue\r\n\r\n");
  }
  // It is resident only as far as it is used.
  request.body.reserve(static_cast<size_t>(max_bytes) + kReceiveBytes);
  const auto until = connection_.deadline(kBodyTimeouts);
  try {
    while (!request.is_complete && request.body.size() <= max_bytes) {
      connection_.read_more(kReceiveBytes, until, "the body was cut off, or came too slowly");
    }
    if (request.body.size() > max_bytes) throw body_too_large(max_bytes);
  } catch (const HttpError&) {
    // The plan counts a body only while its request has a place in the queue.
    std::string().swap(request.body);
    throw;
  }
  return std::move(request.body);
}

bool Exchange::client_left() const { return connection_.peer_left(); }

void Exchange::set_header(const char* name, const std::string& value) {
  header_lines_.append(name).append(": ").append(value).append("\r\n");
}

void Exchange::respond(int status, const char* type, std::string body) {
  status_ = status;
  content_type_ = type;
  body_ = std::move(body);
  produce_ = nullptr;
}

void Exchange::stream(const char* type, std::function<void(const Write&)> produce) {
  set_header("Cache-Control", "no-cache");
  content_type_ = type;
  produce_ = std::move(produce);
}

// A client that others wait for gets no second request.
bool Exchange::send_response() {
  const IncomingRequest& request = connection_.request();
  const bool stays_open = request.is_complete && http_should_keep_alive(&request.parser) != 0 &&
                          request.parser.http_minor > 0 && request.parser.upgrade == 0 &&
                          !connection_.should_close();
  const bool is_delivered = send_all(stays_open);
  if (!request.is_complete) connection_.discard_input();
  return stays_open && is_delivered;
}

bool Exchange::send_all(bool stays_open) {
  const http_parser& parser = connection_.request().parser;
  // HTTP/1.0 has no chunks, so there a stream ends when the connection does.
  const bool chunked = produce_ && (parser.http_major > 1 || parser.http_minor > 0);
  if (chunked) set_header("Transfer-Encoding", "chunked");
  if (!produce_ && status_ != 204) set_header("Content-Length", std::to_string(body_.size()));
  set_header("Content-Type", content_type_);
  set_header("Connection", stays_open ? "keep-alive" : "close");
  if (stays_open)
    set_header("Keep-Alive", "timeout=" + std::to_string(connection_.timeout().count()));
  const std::string head = "HTTP/1.1 " + std::to_string(status_) + " " +
                           http_status_str(static_cast<http_status>(status_)) + "\r\n" +
                           header_lines_ + "\r\n";
  bool delivered =
      connection_.write(head) && (parser.method == HTTP_HEAD || connection_.write(body_));
  if (!produce_ || !delivered) return delivered;

  try {
    std::exchange(produce_, nullptr)([&](std::string_view bytes) {
      if (bytes.empty()) return delivered;  // An empty chunk would end the stream.
      delivered = delivered && connection_.write(chunked ? as_http_chunk(bytes) : bytes);
      return delivered;
    });
  } catch (const std::exception&) {
    status_ = 500;  // For the log. The client sees a body that is cut off.
    return false;
  }
  return chunked && delivered && connection_.write(as_http_chunk(""));
}

Listener::Listener(const std::string& host, size_t port)
    : socket_(listen_on(host, std::to_string(port))), url_(url_of(socket_)) {}

Listener::~Listener() { close(socket_); }

bool Listener::is_loopback() const {
  return url_.starts_with("http://127.") || url_.starts_with("http://[::1]");
}

Acceptor::Acceptor(const Listener& listener, size_t max_connections, std::chrono::seconds timeout,
                   Serve serve)
    : waits_{timeout},
      serve_(std::move(serve)),
      thread_(&Acceptor::accept_until_stopped, this, listener.socket(), max_connections) {}

Acceptor::~Acceptor() {
  waits_.stopping = true;
  thread_.join();
}

void Acceptor::accept_until_stopped(int listening, size_t max_connections) {
  std::vector<std::future<void>> open;
  open.reserve(max_connections);
  while (!waits_.stopping) {
    pollfd watched{listening, POLLIN, 0};
    const bool one_waits = poll(&watched, 1, 2 * kSocketPollMilliseconds) > 0;
    std::erase_if(
        open, [](const auto& served) { return served.wait_for(0s) == std::future_status::ready; });
    const bool has_room = open.size() < max_connections;
    const int accepted =
        one_waits && has_room ? accept4(listening, nullptr, nullptr, kSocketFlags) : -1;
    waits_.crowded = one_waits && accepted < 0;
    if (waits_.crowded) std::this_thread::sleep_for(2ms);
    if (accepted < 0) continue;

    enable_option(accepted, IPPROTO_TCP, TCP_NODELAY);
    try {
      open.push_back(std::async(std::launch::async, [this, accepted] {
        Connection connection(accepted, waits_);
        serve_(connection);
      }));
    } catch (const std::system_error&) {
      close(accepted);  // The system has no thread to spare.
    }
  }
  const SocketClock::time_point until = SocketClock::now() + kShutdownTimeout;
  for (const std::future<void>& served : open) served.wait_until(until);
  waits_.closing = true;
}

}  // namespace shears
