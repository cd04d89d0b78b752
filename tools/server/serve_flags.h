// The flags of `shears serve`.
#pragma once

#include <string>
#include <vector>

#include "tools/support/engine/engine_flags.h"
#include "tools/support/engine/request_flags.h"
#include "tools/support/program/command.h"
#include "tools/support/program/limits.h"

namespace shears {

// How much the server takes on at once, and the memory that this needs beside the engine's block.
struct Capacity {
  // --queue and --max-body.
  void declare_requests(Flags& flags);

  size_t requests() const { return parallel + queue; }
  // The spare ones are for /health, /metrics and refusals, while all others hold requests.
  size_t connections() const { return requests() + limits::kSpareConnections; }

  // What all requests share for their bodies, prompts, automata and replies. The spare one is for a
  // conversation that is being revised.
  uint64_t request_bytes() const {
    const uint64_t request = 2 * body_bytes + limits::kAutomatonBytes + limits::kSchemaBytes;
    return requests() * request + body_bytes + 4 * limits::kServedReplyBytes;
  }

  // A connection has a stack and a response's JSON. One request at a time is parsed, and JSON such
  // as [[],[],...] grows about 30 times. A template's values take the room of a schema's compiler.
  uint64_t buffer_bytes() const {
    constexpr uint64_t kLibraries = 6 << 20;
    constexpr uint64_t kConnection = 512 << 10;
    const uint64_t parser = 32 * body_bytes + limits::kSchemaEffort;
    return kLibraries + connections() * kConnection + request_bytes() + parser;
  }

  Needs needs(const TurnStyle& turns) const {
    return {SHEARS_FOR_SERVER, parallel, buffer_bytes(), turns};
  }

  size_t parallel = 4;
  size_t queue = 16;
  uint64_t body_bytes = 1 << 20;
};

// Both `shears` and `shears-serve` have this command, each with an action of its own.
constexpr Command serve_command(Action (*declare)(Flags& flags)) {
  return {"serve", "Serve OpenAI's and ollama's APIs over HTTP, with a chat page",
          "Serves /v1/chat/completions, /v1/completions, ollama's /api, a chat page at /, /health\n"
          "and /metrics, with a fixed number of conversations. -sys and the sampling flags set\n"
          "the defaults for requests, and -n limits the length of every reply.\n\n"
          "  shears serve --parallel 8\n"
          "  SHEARS_API_KEY=secret shears serve --host 0.0.0.0",
          declare};
}

struct ServeFlags {
  void declare(Flags& flags);
  // Checks the flags, and fills in the defaults that depend on others.
  void settle();

  std::string host = "127.0.0.1";
  size_t port = 8080;
  std::string api_key;
  std::vector<std::string> cors_origins;  // In lower case.
  std::string alias;
  bool is_quiet = false;
  size_t idle_seconds = 10;
  Capacity capacity;
  RequestFlags request;
  EngineFlags engine;
};

}  // namespace shears
