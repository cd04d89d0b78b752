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
  bool has_seed_ = false;
  bool escapes_ = false;
};

// For a reply that has ended.
void warn_if_json_is_cut_off(const Request& request, const Slot& slot);

}  // namespace shears
