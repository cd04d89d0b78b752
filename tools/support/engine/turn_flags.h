// The flags that say how turns are written: the system prompt and the chat format.
#pragma once

#include "tools/support/engine/script.h"
#include "tools/support/program/flags.h"

namespace shears {

class TurnFlags {
 public:
  void declare(Flags& flags);
  // Checks the flags, and resolves any escapes.
  void settle();

  bool escapes() const { return escapes_; }
  // It has no questions.
  const ScriptText& text() const { return text_; }

 private:
  ScriptText text_;
  bool escapes_ = false;
};

}  // namespace shears
