// --json-schema: holds replies to a schema, which the model is also shown.
#pragma once

#include <optional>
#include <string>

#include "tools/support/engine/reply.h"
#include "tools/support/engine/script.h"
#include "tools/support/program/flags.h"
#include "tools/support/schema/schema.h"

namespace shears {

// What follows the user's text.
inline std::string instruction_for(const Schema& schema) {
  return "\n\nAnswer in JSON that fits this schema: " + schema.shown;
}

class SchemaFlag {
 public:
  void declare(Flags& flags);
  // Compiles the schema, and adds it to `text`. A model cannot think within JSON.
  void settle(ScriptText& text);

  bool given() const { return schema_.has_value(); }
  // This must outlive the conversation's replies.
  void apply_to(shears_conversation* conversation) const;
  void warn_if_cut_off(const Reply& reply) const;

 private:
  std::optional<std::string> text_or_path_;
  std::optional<Schema> schema_;
};

}  // namespace shears
