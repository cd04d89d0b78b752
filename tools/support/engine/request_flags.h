// The flags that shape requests: how turns are written, and how a reply is drawn.
#pragma once

#include "tools/support/engine/scheduler.h"
#include "tools/support/program/flags.h"

namespace shears {

// A command declares the groups that it takes, each where its help should list them.
class RequestFlags {
 public:
  void declare_turns(Flags& flags);
  void declare_schema(Flags& flags);
  void declare_sampling(Flags& flags);
  // Checks the flags, resolves any escapes, and compiles the schema.
  void settle();
  // Takes what the model's file recommends for each sampling flag that was not given.
  void adopt_sampling_of(const shears_model* model);
  // That bounds a reply's tokens, since their probabilities are kept until it ends.
  void ask_for_logprobs();

  // A request with no messages. Its seed is random, unless one was given.
  const Request& defaults() const { return defaults_; }
  bool has_seed() const { return has_seed_; }
  bool escapes() const { return escapes_; }
  // The system turn that starts a conversation, if -sys gives one.
  std::vector<Message> opening() const;

  TurnStyle turns;

 private:
  Request defaults_;
  std::optional<std::string> schema_;  // Its text or its path.
  std::optional<std::string> system_path_;
  struct {
    bool temperature, top_k, top_p, min_p, repeat_penalty, repeat_last_n;
  } given_{};
  bool has_seed_ = false;
  bool escapes_ = false;
};

// For a reply that has ended.
void warn_if_json_is_cut_off(const Request& request, const Slot& slot);

}  // namespace shears
