// cpp-httplib reads and writes HTTP here, on a Connection. Its own loop is not used, since that
// bounds neither the connections nor the size of a head nor the time that one may take.
#include "tools/server/exchange.h"

#include <httplib.h>

#include <charconv>

#include "runtime/base/limits.h"

namespace shears {
namespace {

constexpr int kBodyPatiences = 6;

// NOLINTBEGIN(modernize-use-override): which of these are virtual depends on the library's version
class ConnectionStream final : public httplib::Stream {
 public:
  explicit ConnectionStream(Connection& connection) : connection_(connection) {}

  ssize_t read(char* room, size_t size) { return connection_.read({room, size}); }
  ssize_t write(const char* bytes, size_t size) {
    return connection_.write({bytes, size}) ? static_cast<ssize_t>(size) : -1;
  }
  socket_t socket() const { return connection_.socket(); }

  // The two above do their own waiting.
  bool is_readable() const { return true; }
  bool is_writable() const { return true; }
  bool wait_readable() const { return true; }
  bool wait_writable() const { return true; }
  time_t duration() const { return 0; }
  void get_remote_ip_and_port(std::string&, int&) const {}
  void get_local_ip_and_port(std::string&, int&) const {}

 private:
  Connection& connection_;
};
// NOLINTEND(modernize-use-override)

HttpError bad_http(const std::string& message) { return {400, "bad_request", message}; }

HttpError too_large(uint64_t max_bytes) {
  return {413, "request_too_large",
          "the body has more than the " + std::to_string(max_bytes) + " bytes of --max-body"};
}

}  // namespace

class Exchange::Parser : public httplib::Server {
 public:
  // A template, since later versions of the library take the addresses too.
  template <class Self = Parser>
  void process(Connection& connection, const std::function<void(httplib::Request&)>& on_head) {
    svr_sock_ = connection.socket();  // Without one, it takes itself to be stopping.
    ConnectionStream stream(connection);
    Self& self = *this;
    bool closed = false;
    if constexpr (requires { self.process_request(stream, true, closed, on_head); }) {
      self.process_request(stream, true, closed, on_head);
    } else {
      self.process_request(stream, "", 0, "", 0, true, closed, on_head);
    }
    svr_sock_ = INVALID_SOCKET;
  }
};

void Exchange::serve(Connection& connection, const Handlers& handlers) {
  using httplib::Request, httplib::Response;
  Exchange exchange(connection);
  const auto handle = [&](Response& response, const httplib::ContentReader* body) {
    exchange.response_ = &response;
    exchange.body_ = body;
    exchange.handle(handlers);
  };
  Parser parser;
  parser.Get("/", [&](const Request&, Response& response) { handle(response, nullptr); });
  parser.Post("/", [&](const Request&, Response& response, const httplib::ContentReader& body) {
    handle(response, &body);
  });
  parser.set_error_handler(httplib::Server::Handler([&](const Request&, Response& response) {
    if (std::exchange(exchange.response_, &response) != nullptr) return;
    handlers.error(exchange,
                   bad_http("this is not an HTTP request, or its head is too long or too slow"));
  }));

  connection.allow_bytes(limits::kHttpHeadBytes);
  connection.allow_time(1);
  parser.process(connection, [&](Request& request) { exchange.take_head(request); });
  if (exchange.response_ != nullptr && exchange.has_unread_input_) connection.discard_input();
}

// All goes to the two handlers, and nothing is compressed, cut to a range or read as a form.
void Exchange::take_head(httplib::Request& request) {
  request_ = &request;
  method_ = request.method == "HEAD" ? "GET" : request.method;
  path_ = std::exchange(request.path, "/");
  if (method_ != "GET") request.method = "POST";
  request.ranges.clear();
  request.headers.erase("Accept-Encoding");
  request.headers.erase("Content-Type");
  has_unread_input_ =
      request.has_header("Content-Length") || request.has_header("Transfer-Encoding");
}

void Exchange::handle(const Handlers& handlers) {
  try {
    handlers.request(*this);
  } catch (const HttpError& error) {
    handlers.error(*this, error);
  } catch (const std::bad_alloc&) {
    handlers.error(*this, {503, "out_of_memory", "the server is out of memory"});
  } catch (const std::exception& error) {
    handlers.error(*this, {500, "internal_error", error.what()});
  }
}

std::string Exchange::header(const char* name) const { return request_->get_header_value(name); }

void Exchange::check_body(uint64_t max_bytes) const {
  if (const std::string encoding = header("Content-Encoding");
      !encoding.empty() && encoding != "identity") {
    throw bad_http("a body with a Content-Encoding is not supported");
  }
  if (strcasecmp(header("Transfer-Encoding").c_str(), "chunked") == 0) return;
  const std::string length = header("Content-Length");
  uint64_t bytes = 0;
  const auto [end, error] = std::from_chars(length.data(), length.data() + length.size(), bytes);
  if (error == std::errc::invalid_argument || *end != '\0') {
    throw bad_http("the request needs a body, and a Content-Length that is a number");
  }
  if (error != std::errc() || bytes > max_bytes) throw too_large(max_bytes);
}

std::string Exchange::read_body(uint64_t max_bytes) {
  // The library would keep a line between two chunks however long it is.
  constexpr size_t kBytesForAPiece = 2 * limits::kHttpHeadBytes;
  connection_.allow_bytes(kBytesForAPiece);
  connection_.allow_time(kBodyPatiences);
  std::string body;
  body.reserve(static_cast<size_t>(max_bytes));  // It is resident only as far as it is used.
  bool fits = true;
  has_unread_input_ = !(*body_)([&](const char* bytes, size_t size) {
    connection_.allow_bytes(kBytesForAPiece);
    fits = size <= max_bytes - body.size();
    if (fits) body.append(bytes, size);
    return fits;
  });
  if (!fits) throw too_large(max_bytes);
  if (has_unread_input_) throw bad_http("the body was cut off, or came too slowly");
  return body;
}

void Exchange::set_header(const char* name, const std::string& value) {
  response_->set_header(name, value);
}

void Exchange::respond(int status, const char* type, std::string body) {
  response_->status = status;
  response_->body = std::move(body);
  set_header("Content-Type", type);
}

void Exchange::stream(const char* type, std::function<void(const Write&)> produce) {
  set_header("Cache-Control", "no-cache");
  response_->set_chunked_content_provider(
      type, [produce = std::move(produce)](size_t, httplib::DataSink& sink) {
        produce([&](std::string_view bytes) {
          return bytes.empty() || sink.write(bytes.data(), bytes.size());  // No bytes would end it.
        });
        sink.done();
        return true;
      });
}

}  // namespace shears
