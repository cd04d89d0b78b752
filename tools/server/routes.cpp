#include "tools/server/routes.h"

#include <algorithm>

#include "tools/server/ollama.h"
#include "tools/server/openai.h"
#include "tools/support/program/console.h"

namespace shears {
namespace {

using namespace std::chrono_literals;

constexpr const char* kJsonType = "application/json";
constexpr std::string_view kPage =
#include <page.inc>
    ;

// The page can load nothing, can talk only to this server, and cannot be framed.
constexpr const char* kPagePolicy =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; frame-ancestors 'none'";

struct Route {
  const char* path;
  Routes::Read read = nullptr;                        // For POST,
  std::string (*json)(const ServedModel&) = nullptr;  // or for GET.
  bool is_open = false;                               // It needs no key.
};

constexpr const char* kModelPath = "/v1/models/NAME";
constexpr Route kRoutes[] = {
    {.path = "/", .is_open = true},
    {"/health", nullptr, [](const ServedModel&) { return std::string(R"({"status":"ok"})"); },
     true},
    {"/metrics"},
    {"/v1/chat/completions", openai::read_chat},
    {"/v1/completions", openai::read_completion},
    {"/v1/models", nullptr, openai::models_json},
    {kModelPath, nullptr, openai::model_json},
    {"/api/chat", ollama::read_chat},
    {"/api/generate", ollama::read_generate},
    {"/api/show", ollama::read_show},
    {"/api/tags", nullptr, ollama::models_json},
    {"/api/ps", nullptr, ollama::models_json},
    {"/api/version", nullptr, ollama::version_json}};

const Route* find_route(const std::string& path, const ServedModel& model) {
  const Route* found = std::ranges::find_if(kRoutes, [&](const Route& route) {
    return path == (route.path == kModelPath ? "/v1/models/" + model.name : route.path);
  });
  return found == std::end(kRoutes) ? nullptr : found;
}

void refuse(Exchange& exchange, const HttpError& error) {
  if (error.status == 401) exchange.set_header("WWW-Authenticate", "Bearer");
  if (error.status == 429 || error.status == 503) exchange.set_header("Retry-After", "1");
  const bool is_ollama = exchange.path().starts_with("/api/");
  exchange.respond(error.status, kJsonType,
                   is_ollama ? ollama::error_json(error) : openai::error_json(error));
}

// The connection's end of a task. It has the choices served in turn, and abandons the task with it.
class Subscription {
 public:
  Subscription(Order order, Lease place, JobQueue& queue, RequestLog::Entry& entry)
      : order_(std::move(order)), place_(std::move(place)), queue_(queue), entry_(entry) {
    push_job();
  }
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription() { outbox_->abandon(); }

  const ServerTask& task() const { return *order_.task; }
  Responder& responder() const { return *order_.responder; }
  bool streams() const { return responder().stream_type() != nullptr; }
  bool is_over() const {
    return has_ended_ && (choice_ + 1 == order_.task->choices() || entry_.error);
  }
  // Of the last news.
  size_t choice() const { return choice_; }
  const Usage& total() const { return total_; }

  // After a long silence, a stream gets news of nothing. Clients and proxies would give up on it.
  News next(const Exchange& exchange) try {
    constexpr double kHeartbeatSeconds = 10;
    if (std::exchange(has_ended_, false)) {
      ++choice_;
      earlier_ = total_;
      push_job();
    }
    const Stopwatch silence;
    while (!streams() || silence.seconds() < kHeartbeatSeconds) {
      if (std::optional<News> news = outbox_->take(50ms)) return noted(std::move(*news));
      // A client that has only ended its own half of the connection can still be told why.
      if (exchange.client_left()) throw client_left();
    }
    return {};
  } catch (const HttpError& error) {
    return noted({.error = error});
  }

 private:
  void push_job() {
    outbox_ = std::make_shared<Outbox>(streams());
    const bool is_last = choice_ + 1 == order_.task->choices();
    queue_.push({order_.task, choice_, outbox_, is_last ? std::move(place_) : Lease()});
  }

  // A prompt counts once, however many replies it has.
  News noted(News news) {
    has_ended_ = news.is_over();
    entry_.error = news.error;
    if (!news.started) return news;
    const bool is_new_prompt = choice_ % order_.task->replies_each == 0;
    total_ = news.usage;
    total_.prompt_tokens = earlier_.prompt_tokens + (is_new_prompt ? total_.prompt_tokens : 0);
    total_.cached_tokens = earlier_.cached_tokens + (is_new_prompt ? total_.cached_tokens : 0);
    total_.completion_tokens += earlier_.completion_tokens;
    entry_.usage = total_;
    return news;
  }

  Order order_;
  Lease place_;
  JobQueue& queue_;
  RequestLog::Entry& entry_;
  std::shared_ptr<Outbox> outbox_;
  size_t choice_ = 0;
  bool has_ended_ = false;  // That choice.
  Usage earlier_;
  Usage total_;
};

// Even a stream waits a while for the prompt to be read, which may fail with a status of its own.
void respond_in_stream(Exchange& exchange, const std::shared_ptr<Subscription>& replies,
                       RequestLog::Entry& entry) {
  News news = replies->next(exchange);
  if (news.error) return refuse(exchange, *news.error);
  exchange.stream(
      replies->responder().stream_type(),
      [replies, news = std::move(news), &exchange, &entry](const Exchange::Write& write) mutable {
        for (BodyWriter out(write);; news = replies->next(exchange)) {
          replies->responder().write_news(replies->choice(), news, replies->total(), out);
          if (!out.flush()) entry.error = client_left();
          if (entry.error || replies->is_over()) return;
        }
      });
}

// Only a short response is put together first, so that it can have a Content-Length. Any other
// keeps its task, and so its share of the plan, until it is sent.
void respond_whole(Exchange& exchange, const std::shared_ptr<Subscription>& replies) {
  std::vector<News> choices;
  while (!replies->is_over()) choices.push_back(replies->next(exchange));
  if (choices.back().error) return refuse(exchange, *choices.back().error);
  constexpr size_t kShortBytes = 32 << 10;
  const bool is_short = choices.size() == 1 && choices[0].logprobs.empty() &&
                        replies->task().echo_bytes + choices[0].reply.size() <= kShortBytes;
  auto produce = [replies, choices = std::move(choices)](const Exchange::Write& write) mutable {
    BodyWriter out(write);
    replies->responder().write_whole(choices, replies->total(), out);
    out.flush();
  };
  if (!is_short) return exchange.stream(kJsonType, std::move(produce));
  std::string body;
  produce([&](std::string_view bytes) {
    body += bytes;
    return true;
  });
  exchange.respond(200, kJsonType, std::move(body));
}

}  // namespace

Routes::Routes(const ServeFlags& given, const ServedModel& model, JobQueue& queue, Metrics& metrics)
    : model_(model), access_(given), queue_(queue), metrics_(metrics) {
  if (!given.is_quiet) log_.emplace();
}

void Routes::serve(Connection& connection) {
  for (bool stays_open = true; stays_open;) {
    RequestLog::Entry entry;
    Exchange exchange(connection);
    const bool has_request = exchange.answer(
        [&] { route(exchange, entry); },
        [&](const HttpError& error) { refuse(exchange, entry.error.emplace(error)); });
    if (!has_request) return;
    metrics_.count_response(exchange.status());
    stays_open = exchange.send_response();
    entry.method = exchange.method();
    entry.status = exchange.status();
    entry.seconds = exchange.seconds();
    if (log_) log_->write(entry);
  }
}

void Routes::route(Exchange& exchange, RequestLog::Entry& entry) {
  const Route* route = find_route(exchange.path(), model_);
  if (route != nullptr) entry.path = route->path;
  if (access_.share_with_origin(exchange)) return;
  if (route == nullptr || !route->is_open) access_.authorize(exchange);
  if (route == nullptr) {
    throw HttpError(404, "not_found",
                    std::string("there is nothing at ") + Printable(exchange.path()).c_str());
  }
  if (const char* method = route->read == nullptr ? "GET" : "POST"; exchange.method() != method) {
    exchange.set_header("Allow", method);
    throw HttpError(405, "method_not_allowed", std::string("this path takes only ") + method);
  }
  if (route->read != nullptr) return post(exchange, route->read, entry);
  if (route->json != nullptr) return exchange.respond(200, kJsonType, route->json(model_));
  if (exchange.path() == "/metrics") {
    return exchange.respond(200, "text/plain; version=0.0.4", metrics_.text(queue_.size()));
  }
  exchange.set_header("Content-Security-Policy", kPagePolicy);
  exchange.respond(200, "text/html; charset=utf-8", std::string(kPage));
}

void Routes::post(Exchange& exchange, Read read, RequestLog::Entry& entry) {
  exchange.check_body(model_.body_bytes);
  Lease place = queue_.admit();
  Lease memory = queue_.reserve(model_.body_bytes);
  Order order;
  {
    const std::string body = exchange.read_body(model_.body_bytes);
    const std::lock_guard lock(parsing_);
    Order read_order = read(body, model_);
    if (read_order.task) JobQueue::resize(memory, read_order.task->bytes());
    order = std::move(read_order);
  }
  if (!order.task) return exchange.respond(200, kJsonType, std::move(order.answer));
  order.task->memory = std::move(memory);
  const auto replies =
      std::make_shared<Subscription>(std::move(order), std::move(place), queue_, entry);
  replies->streams() ? respond_in_stream(exchange, replies, entry)
                     : respond_whole(exchange, replies);
}

}  // namespace shears
