#include "tools/server/serve_flags.h"

#include <filesystem>

#include "tools/support/files/characters.h"
#include "tools/support/hub/resolve.h"
#include "tools/support/program/failure.h"
#include "tools/support/program/flags.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

// Clients are told no more of a path than its last part.
std::string public_name(const std::string& model) {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(model, error).lexically_normal();
  if (!std::filesystem::exists(path, error)) return model;
  return (path.has_filename() ? path : path.parent_path()).filename();
}

// As a browser spells it, though people copy it with a slash or a default port.
std::string origin_in(const std::string& given) {
  std::string origin = lower_case(trimmed(given));
  if (origin.ends_with('/')) origin.pop_back();
  const size_t host = origin.find("://");
  if (origin != "*" &&
      (host == origin.npos || origin.find_first_of("/*,", host + 3) != origin.npos)) {
    throw UsageError("give one scheme and host, such as http://localhost:3000, or *");
  }
  if ((origin.starts_with("http:") && origin.ends_with(":80")) ||
      (origin.starts_with("https:") && origin.ends_with(":443"))) {
    origin.erase(origin.rfind(':'));
  }
  return origin;
}

}  // namespace

void Capacity::declare_requests(Flags& flags) {
  flags.count("--queue", queue, 0, limits::kQueuedRequests,
              "Maximum number of requests that may wait while all conversations are busy");
  flags.custom(
      "--max-body", "SIZE", "Maximum size of a request body (default: 1M)",
      [this](const std::string& value) {
        body_bytes = parse_bytes(value);
        if (body_bytes > 0 && body_bytes <= limits::kJsonBytes) return;
        throw UsageError("give from 1 to " + std::to_string(limits::kJsonBytes) + " bytes");
      });
}

void ServeFlags::declare(Flags& flags) {
  flags.section("Server");
  flags.text("--host", "HOST", host, "The address to listen on");
  flags.count("--port", port, 0, UINT16_MAX, "The port to listen on; 0 picks any free port");
  flags.custom("--api-key", "KEY",
               "Refuse requests that lack this bearer token. The environment variable is safer, "
               "since other users can see a command line (default: $SHEARS_API_KEY)",
               [this](const std::string& value) {
                 if (value.empty()) throw UsageError("the key is empty");
                 api_key = value;
               });
  flags.custom(
      "--cors-origin", "ORIGIN",
      "Let web pages from this origin, such as https://example.com, use the server; * allows any "
      "origin. This flag may be repeated",
      [this](const std::string& value) { cors_origins.push_back(origin_in(value)); },
      /*repeats=*/true);
  flags.toggle("--log-disable", is_quiet, "Do not log a line for each request");
  flags.text("-a,--alias", "NAME", alias, "The name to give the model in responses");
  flags.count("-np,--parallel", capacity.parallel, 1, SHEARS_MAX_CONVERSATIONS,
              "Number of conversations to decode in parallel. Each has its own KV cache");
  capacity.declare_requests(flags);
  flags.count("--idle-timeout", idle_seconds, 1, 3600,
              "Number of seconds that a client may stay idle, take to send its headers, or leave a "
              "response unread. Sending a request body may take six times as long");
  request.declare_turns(flags);
  request.declare_sampling(flags);
  engine.declare(flags);
}

void ServeFlags::settle() {
  request.settle();
  engine.choose_kernels();
  if (api_key.empty()) api_key = setting("SHEARS_API_KEY");
  if (alias.empty()) alias = public_name(chosen_model(engine.model_name()));
}

}  // namespace shears
