// What the user of `shears chat` can do with the conversation.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tools/support/engine/loaded_engine.h"
#include "tools/support/engine/sampling.h"
#include "tools/support/engine/saved_state.h"
#include "tools/support/engine/schema_flag.h"
#include "tools/support/engine/script.h"

namespace shears {

// After a Failure or an Interrupted, it can go on. All that it is given must outlive it.
class Dialogue {
 public:
  // `note` goes into the states that it saves, until it loads one.
  Dialogue(const LoadedEngine& engine, const Script& script, const Sampling& sampling,
           const SchemaFlag& schema, const StateNote& note);

  // Reads the system prompt into the empty conversation. `keep` is --keep.
  void begin(size_t keep);
  void say(std::string_view message);
  // With a question it replies.
  void read(const std::string& path, std::string_view question);
  void pin(std::string_view text);
  // Keeps the system prompt and the pins.
  void clear();
  void save(const std::string& path);
  void load(const std::string& path);
  void print_statistics() const;

  // It grows with every change.
  uint64_t version() const { return version_; }
  bool output_closed() const { return output_closed_; }

 private:
  void prepare(PromptReader& reader);
  void read_unasked(Document& document, PromptReader& reader);
  void reply(PromptReader& reader);

  const LoadedEngine& engine_;
  shears_conversation* conversation_;
  const Script& script_;
  Sampling sampling_;
  uint64_t seed_;
  const SchemaFlag& schema_;
  StateNote note_;
  uint64_t version_ = 0;
  double prompt_speed_ = 0;  // Of the last turn.
  double decode_speed_ = 0;
  bool output_closed_ = false;
};

}  // namespace shears
