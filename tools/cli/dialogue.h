// What the user of `shears chat` can do with the conversation.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tools/support/engine/prompt_cache.h"
#include "tools/support/engine/request_flags.h"

namespace shears {

// After a Failure or an Interrupted, it can go on. All that it is given must outlive it.
class Dialogue {
 public:
  // `note` goes into the states that it saves, until it loads one.
  Dialogue(const EngineHandle& engine, const RequestFlags& flags, bool is_raw,
           const StateNote& note);

  // Reads the system prompt into the empty conversation. `keep` is --keep.
  void begin(size_t keep);
  void say(std::string_view message);
  // With a question it replies.
  void read(std::span<const std::string> paths, std::string_view question);
  // Both keep any pins that came since.
  void retry();
  void undo();
  void pin(std::string_view text);
  // Keeps the system prompt and the pins.
  void clear();
  void save(const std::string& path);
  void load(const std::string& path);
  void print_statistics() const;
  // The last `turns` of the user's, and all since.
  void print_history(size_t turns) const;
  void print_recalled() const;

  // It grows with every change.
  uint64_t version() const { return version_; }
  bool output_closed() const { return output_closed_; }

 private:
  Request next_request();
  void feed(const Request& request);
  void reply(const Request& request, const Document* document);
  bool warn_if_overflowed(uint64_t start) const;
  void pin_now(std::string_view text);
  void require_history() const;
  std::optional<uint64_t> last_turn(int role, uint64_t before = UINT64_MAX) const;
  // The pins that it takes back come again after `go_on`, even if that fails.
  void rewind(uint64_t position, const std::function<void()>& go_on);

  const EngineHandle& engine_;
  shears_conversation* conversation_;
  Scheduler scheduler_;
  const RequestFlags& flags_;
  bool is_raw_;
  StateNote note_;
  StateFiles files_;
  uint64_t version_ = 0;
  uint64_t retries_ = 0;
  double prompt_speed_ = 0;  // Of the last turn.
  double decode_speed_ = 0;
  bool output_closed_ = false;
};

}  // namespace shears
