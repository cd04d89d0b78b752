#include "tools/support/engine/schema_flag.h"

#include <cinttypes>

#include "tools/support/program/console.h"

namespace shears {

void SchemaFlag::declare(Flags& flags) {
  flags.text("-j,--json-schema,-jf,--json-schema-file", "SCHEMA", text_or_path_,
             "Reply in JSON that fits a JSON Schema: a file, or the schema itself. {} is any JSON");
}

void SchemaFlag::settle(ScriptText& text) {
  if (!text_or_path_) return;
  const size_t first = text_or_path_->find_first_not_of(" \t\r\n");
  const bool is_text = first != std::string::npos && (*text_or_path_)[first] == '{';
  schema_ = is_text ? compile_schema(*text_or_path_, "--json-schema") : read_schema(*text_or_path_);
  text.instruction = instruction_for(*schema_);
  text.reasoning = false;
}

void SchemaFlag::apply_to(shears_conversation* conversation) const {
  if (!schema_) return;
  call(shears_set_automaton, conversation, schema_->automaton.data(), schema_->automaton.size());
}

void SchemaFlag::warn_if_cut_off(const Reply& reply) const {
  if (!schema_ || reply.reason() == reason::kEos || reply.reason() == reason::kOutputClosed) return;
  warn("the JSON is incomplete: it was cut off after %" PRIu64 " tokens (%s)%s", reply.tokens(),
       reply.reason(), reply.reason() == reason::kLength ? "; raise -n" : "");
}

}  // namespace shears
