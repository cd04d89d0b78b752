// Replies and saved states, through the C API.
#pragma once

#include "runtime/base/utf8.h"
#include "tests/runtime/api/api_engine.h"
#include "tests/support/temp_folder.h"

namespace shears {

struct Generated {
  bool operator==(const Generated&) const = default;

  std::string text;
  std::vector<shears_token> tokens;
  shears_stop stop = SHEARS_STOP_NONE;
};

inline Generated reply_of(shears_conversation* conversation, size_t max) {
  Generated reply;
  while (reply.stop == SHEARS_STOP_NONE) {
    auto piece = sized<shears_piece>();
    succeeds(reply.tokens.size() < max ? shears_generate : shears_end_reply, conversation, &piece);
    CHECK(valid_utf8_size({piece.text, piece.length}) == piece.length);
    reply.text.append(piece.text, piece.length);
    if (piece.token != SHEARS_NO_TOKEN) reply.tokens.push_back(piece.token);
    reply.stop = piece.stop;
  }
  return reply;
}

// The tiny model then writes random bytes.
inline shears_sampler_options wild_sampler() {
  shears_sampler_options options;
  shears_sampler_defaults(&options, sizeof(options));
  options.temperature = 50;
  options.top_k = 0;
  options.top_p = 1;
  options.min_p = 0;
  options.repeat_penalty = 1.5F;
  options.ignore_eos = 1;
  options.seed = 5;
  return options;
}

// The bytes of its saved state, which show any change to a conversation.
inline std::string state_of(shears_conversation* conversation, std::string_view note = {}) {
  const TempFolder folder;
  succeeds(shears_save_state, conversation, (folder / "state").c_str(), note.data(), note.size());
  return read_file(folder / "state");
}

inline void load(shears_conversation* conversation, std::string_view state) {
  const TempFolder folder;
  write_file(folder / "state", state);
  succeeds(shears_load_state, conversation, (folder / "state").c_str());
}

inline void say(shears_conversation* conversation, int role, std::string_view text = {}) {
  succeeds(shears_begin_turn, conversation, role);
  if (!text.empty()) feed(conversation, text);
}

inline void pin(shears_conversation* conversation, std::string_view text) {
  succeeds(shears_pin_text, conversation, text.data(), text.size(), 0);
}

}  // namespace shears
