// A request for a completion, as OpenAI's API words it. docs/server.md lists the fields.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/server/transcript.h"
#include "tools/support/engine/sampling.h"

namespace shears {

struct Request {
  // What the server's flags say.
  struct Defaults {
    Sampling sampling;  // Its max_tokens is a limit too.
    bool has_seed;
    std::optional<std::string> system;
  };
  // How the response is sent.
  struct Form {
    bool is_chat = false;
    bool streams = false;
    bool streams_usage = false;
  };

  // Throws HttpError.
  static Request parse(std::string_view text, bool is_chat, const Defaults& defaults);

  Form form;
  Transcript transcript;
  Sampling sampling;
  std::vector<std::byte> automaton;  // Empty if the reply is free.
};

}  // namespace shears
