#include "tools/support/engine/turn_flags.h"

#include "runtime/base/status.h"
#include "tools/support/program/failure.h"

namespace shears {

void TurnFlags::declare(Flags& flags) {
  flags.text("-sys,--system-prompt", "TEXT", text_.system,
             "The system prompt, which is never evicted (default: the model's own)");
  flags.custom(
      "--chat-template", "NAME",
      std::string("The chat format, in place of the one that the model's template writes: ") +
          NameList(chat_formats(), &ChatFormat::name).c_str(),
      [this](const std::string& value) {
        const Status known = choose_chat_format("", {.name = value}).status();
        if (!known.ok()) throw UsageError(known.message());
        text_.chat_template = value;
      });
  flags.custom("-rea,--reasoning", "on|off",
               "Whether a model that can think before it answers does so (default: on)",
               [this](const std::string& value) {
                 if (value != "on" && value != "off" && value != "auto") {
                   throw UsageError("give on or off");
                 }
                 text_.reasoning = value != "off";
               });
  flags.custom("-sp,--special", "",
               "Let text such as <|im_end|> in the prompt stand for a control token",
               [this](const std::string&) { text_.controls = Controls::parse; });
  flags.toggle("-e,--escape", escapes_, "Resolve \\n, \\t and the like in the texts of flags");
}

void TurnFlags::settle() {
  if (!text_.system) return;
  if (escapes_) unescape(*text_.system);
  require_utf8(*text_.system, "-sys");
}

}  // namespace shears
