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

void ServeFlags::declare(Flags& flags) {
  flags.section("Server");
  flags.text("--host", "HOST", host, "The address to listen on");
  flags.count("--port", port, 0, UINT16_MAX, "The port; 0 takes any free one");
  flags.custom("--api-key", "KEY",
               "Refuse requests without this bearer token (default: $SHEARS_API_KEY, which other "
               "users cannot see)",
               [this](const std::string& value) {
                 if (value.empty()) throw UsageError("the key is empty");
                 api_key = value;
               });
  flags.custom(
      "--cors-origin", "ORIGIN",
      "Let web pages of this origin, such as https://example.com, use the server; * is any. It may "
      "be given several times",
      [this](const std::string& value) { cors_origins.push_back(origin_in(value)); },
      /*repeats=*/true);
  flags.toggle("--log-disable", is_quiet, "Print no line for each request");
  flags.text("-a,--alias", "NAME", alias, "The model's name in responses");
  flags.count("-np,--parallel", capacity.parallel, 1, SHEARS_MAX_CONVERSATIONS,
              "The conversations that are decoded together, each with a cache of its own");
  flags.count("--queue", capacity.queue, 0, limits::kQueuedRequests,
              "The further requests that may wait");
  flags.custom(
      "--max-body", "SIZE", "The largest body of a request (default: 1M)",
      [this](const std::string& value) {
        capacity.body_bytes = parse_bytes(value);
        if (capacity.body_bytes > 0 && capacity.body_bytes <= limits::kJsonBytes) return;
        throw UsageError("give from 1 to " + std::to_string(limits::kJsonBytes) + " bytes");
      });
  flags.count(
      "--idle-timeout", idle_seconds, 1, 3600,
      "The seconds that a client may be silent, take for its headers, or leave a response unread. "
      "A body may take six times as long");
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
