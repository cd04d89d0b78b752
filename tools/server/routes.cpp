#include "tools/server/routes.h"

#include <strings.h>

#include <ctime>

#include "tools/support/program/console.h"

namespace shears {
namespace {

using namespace std::chrono_literals;

// Clients and proxies give up on a stream that says nothing.
constexpr double kHeartbeatSeconds = 10;

// The connection's end of an outbox. The job is abandoned with it.
class Subscription {
 public:
  explicit Subscription(std::shared_ptr<Outbox> outbox) : outbox_(std::move(outbox)) {}
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription() { outbox_->abandon(); }

  // After a long silence it gives news of nothing, if that is wanted.
  Outbox::News next(const Exchange& exchange, bool wants_heartbeat) {
    const Stopwatch silence;
    while (!wants_heartbeat || silence.seconds() < kHeartbeatSeconds) {
      if (std::optional<Outbox::News> news = outbox_->take(50ms)) return std::move(*news);
      // A client that has only ended its own half of the connection can still be told why.
      if (exchange.client_left()) {
        return {.error = HttpError(400, "client_left", "the client closed the connection")};
      }
    }
    return {};
  }

 private:
  std::shared_ptr<Outbox> outbox_;
};

void require_method(Exchange& exchange, const char* method) {
  if (exchange.method() == method) return;
  exchange.set_header("Allow", method);
  throw HttpError(405, "method_not_allowed", std::string("this path takes only ") + method);
}

// Any page that the user visits can have the browser post to this machine.
void refuse_web_pages(const Exchange& exchange) {
  if (exchange.method() == "GET" || exchange.header("Origin").empty()) return;
  throw HttpError(403, "origin_not_allowed",
                  "a request with an Origin needs a server with --api-key");
}

}  // namespace

Routes::Routes(const ServeFlags& given, bool has_raw_turns, JobQueue& queue, Metrics& metrics)
    : model_{given.alias, std::time(nullptr)},
      body_bytes_(given.capacity.body_bytes),
      defaults_{given.request, has_raw_turns},
      queue_(queue),
      metrics_(metrics) {
  // In any case, so that a failure of OpenSSL comes at the start.
  const Digest key = digest_of(given.api_key);
  if (!given.api_key.empty()) key_ = key;
}

void Routes::serve(Connection& connection) {
  Exchange::serve(connection, {[this](Exchange& exchange) { route(exchange); },
                               [this](Exchange& exchange, const HttpError& error) {
                                 refuse(exchange, error);
                               }});
}

void Routes::route(Exchange& exchange) {
  const std::string& path = exchange.path();
  if (path != "/health") authorize(exchange);
  if (path == "/v1/chat/completions" || path == "/v1/completions") {
    require_method(exchange, "POST");
    complete(exchange, path != "/v1/completions");
  } else if (path == "/v1/models" || path == "/v1/models/" + model_.name) {
    require_method(exchange, "GET");
    respond(exchange, 200, path == "/v1/models" ? models_json(model_) : model_json(model_));
  } else if (path == "/health") {
    require_method(exchange, "GET");
    respond(exchange, 200, R"({"status":"ok"})");
  } else if (path == "/metrics") {
    require_method(exchange, "GET");
    metrics_.count_response(200);
    exchange.respond(200, "text/plain; version=0.0.4", metrics_.text(queue_.size()));
  } else {
    throw HttpError(404, "not_found",
                    std::string("there is nothing at ") + Printable(path).c_str());
  }
}

// Hashes are compared, so the time that it takes tells nothing of the key.
void Routes::authorize(const Exchange& exchange) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (!key_) return refuse_web_pages(exchange);
  const std::string given = exchange.header("Authorization");
  const bool is_bearer = strncasecmp(given.c_str(), kScheme.data(), kScheme.size()) == 0;
  if (is_bearer && digest_of(given.substr(kScheme.size())) == *key_) return;
  throw HttpError(
      401, "invalid_api_key",
      is_bearer ? "the API key is wrong" : "send the API key as Authorization: Bearer KEY");
}

CompletionRequest Routes::read_request(Exchange& exchange, bool is_chat) {
  const std::string body = exchange.read_body(body_bytes_);
  const std::lock_guard lock(parsing_);
  return CompletionRequest::parse(body, is_chat, defaults_);
}

// Even a stream waits a while for the prompt to be read, which may fail with a status of its own.
void Routes::complete(Exchange& exchange, bool is_chat) {
  exchange.check_body(body_bytes_);
  Ticket ticket = queue_.admit();
  auto [form, request] = read_request(exchange, is_chat);
  const auto outbox = std::make_shared<Outbox>(form.streams);
  const auto subscription = std::make_shared<Subscription>(outbox);
  queue_.push({std::move(ticket), std::move(request), outbox});

  Completion completion(model_, form);
  Outbox::News news = subscription->next(exchange, form.streams);
  if (news.error) return refuse(exchange, *news.error);
  if (!form.streams) return respond(exchange, 200, completion.json(news));
  metrics_.count_response(200);
  exchange.stream("text/event-stream", [=, &exchange](const Exchange::Write& write) mutable {
    while (write(completion.events(news)) && !news.is_over())
      news = subscription->next(exchange, true);
  });
}

void Routes::respond(Exchange& exchange, int status, std::string json) {
  metrics_.count_response(status);
  exchange.respond(status, "application/json", std::move(json));
}

void Routes::refuse(Exchange& exchange, const HttpError& error) {
  if (error.status == 401) exchange.set_header("WWW-Authenticate", "Bearer");
  if (error.status == 429 || error.status == 503) exchange.set_header("Retry-After", "1");
  respond(exchange, error.status, error_json(error));
}

}  // namespace shears
