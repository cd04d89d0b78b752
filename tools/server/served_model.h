// What the server's flags and its model say of every request. Any thread may read it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "tools/server/serve_flags.h"
#include "tools/support/chat/chat_writer.h"
#include "tools/support/engine/reply_markers.h"

namespace shears {

// The control tokens with which a model fills in the middle of a text.
struct InfillTokens {
  std::string_view prefix;
  std::string_view suffix;
  std::string_view middle;
};

struct ServedModel {
  // The flags and the engine must outlive it.
  ServedModel(const ServeFlags& given, const shears_model* model, const EngineHandle& handle);

  std::string name;
  int64_t created;  // In seconds since 1970.
  shears_model_info info;
  const RequestFlags& flags;  // Their -n is a limit too.
  uint64_t body_bytes;
  const EngineHandle& engine;
  bool has_raw_turns;
  std::shared_ptr<const ChatWriter> writer;
  ReplyMarkers markers;
  std::optional<InfillTokens> infill;
};

}  // namespace shears
