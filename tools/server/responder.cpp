#include "tools/server/responder.h"

#include <nlohmann/json.hpp>

#include "tools/support/files/json.h"

namespace shears {
namespace {

using Json = nlohmann::ordered_json;

Json logprob_json(const shears_engine* engine, Logprob entry) {
  const std::string_view text = spelling_of(engine, entry.token);
  return {{"id", entry.token},
          {"token", text},
          {"logprob", entry.value},
          {"bytes", std::vector<uint8_t>(text.begin(), text.end())}};
}

}  // namespace

void BodyWriter::put(std::string_view bytes) {
  constexpr size_t kBufferBytes = 16 << 10;
  if ((buffer_ += bytes).size() >= kBufferBytes) flush();
}

void BodyWriter::open_object(const Json& object) {
  const std::string json = dump_json(object);
  put(std::string_view(json).substr(0, json.size() - 1));
}

void BodyWriter::put_logprobs(const shears_engine* engine, std::span<const Logprob> logprobs,
                              size_t top) {
  put("[");
  for (size_t i = 0; i < logprobs.size() && is_read_; i += 1 + top) {
    Json entry = logprob_json(engine, logprobs[i]);
    Json& likeliest = entry["top_logprobs"] = Json::array();
    for (const Logprob other : logprobs.subspan(i + 1, top))
      likeliest.push_back(logprob_json(engine, other));
    put((i == 0 ? "" : ",") + dump_json(entry));
  }
  put("]");
}

bool BodyWriter::flush() {
  is_read_ = write_(buffer_);
  buffer_.clear();
  return is_read_;
}

void describe_memory(const Usage& usage, std::string warning, Json& response) {
  response["precise"] = usage.precise;
  response["coarse"] = usage.coarse;
  response["evicted"] = usage.evicted;
  response["recalled_tokens"] = usage.recalled_tokens;
  response["pinned"] = usage.pinned;
  if (usage.unpinned > 0) {
    response["unpinned"] = usage.unpinned;
    warning += (warning.empty() ? "" : "\n") + unpinned_warning(usage);
  }
  if (!warning.empty()) response["warning"] = warning;
}

std::string warning_of(const ServerTask& task) {
  std::string all;
  if (!task.request.schema) return all;
  for (const std::string& warning : task.request.schema->warnings)
    all += (all.empty() ? "" : "\n") + warning;
  return all;
}

}  // namespace shears
