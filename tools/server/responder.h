// How the replies to one request are worded for its client. Each API has its own way.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/server/http.h"
#include "tools/server/job.h"

namespace shears {

// A body that is sent in pieces, since probabilities take far more room as JSON than they do here.
class BodyWriter {
 public:
  explicit BodyWriter(Exchange::Write write) : write_(std::move(write)) {}

  void put(std::string_view bytes);
  // All of an object but its closing brace, so that more members can follow.
  void open_object(const nlohmann::ordered_json& object);
  // A list of OpenAI's and ollama's form. Each token is followed by `top` of the likeliest.
  void put_logprobs(const shears_engine* engine, std::span<const Logprob> logprobs, size_t top);
  // Returns whether the client is still there.
  bool flush();

 private:
  Exchange::Write write_;
  std::string buffer_;
  bool is_read_ = true;
};

class Responder {
 public:
  virtual ~Responder() = default;

  // The type of its content, or null if the response is not streamed.
  virtual const char* stream_type() const = 0;
  // Each news of each choice in turn. One that has not started and has no error is a heartbeat.
  // `total` is the usage of all choices so far.
  virtual void write_news(size_t choice, const News& news, const Usage& total, BodyWriter& out) = 0;
  // All of every choice.
  virtual void write_whole(std::vector<News>& choices, const Usage& total, BodyWriter& out) = 0;
};

// A request that was read. One that asks for no reply has only its answer.
struct Order {
  std::shared_ptr<ServerTask> task{};
  std::unique_ptr<Responder> responder{};
  std::string answer{};
};

// Adds what is particular to Shears to a response: how the cache holds the tokens, and any warning.
void describe_memory(const Usage& usage, std::string warning, nlohmann::ordered_json& response);
// What was ignored in the task's schemas, if anything.
std::string warning_of(const ServerTask& task);

}  // namespace shears
