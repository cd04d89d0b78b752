#include "tools/support/schema/schema.h"

#include "tools/support/files/json.h"
#include "tools/support/files/text_input.h"
#include "tools/support/program/limits.h"
#include "tools/support/schema/assembler.h"
#include "tools/support/schema/keywords.h"
#include "tools/support/schema/translator.h"

namespace shears {

Schema compile_schema(std::string_view json, const std::string& source) {
  if (json.size() > limits::kSchemaBytes) {
    throw Failure(source + ": the schema is longer than the limit of " +
                  std::to_string(limits::kSchemaBytes) + " bytes");
  }
  const schema::Json root = parse_ordered_json(json, source);
  schema::Effort effort(source);
  const schema::SchemaDocument document(root, source, effort);
  schema::check_keywords(document);
  schema::Grammar grammar(effort);
  const schema::Node value = schema::translate(document, grammar);
  return {.shown = dump_json(root), .automaton = schema::assemble(grammar, value)};
}

Schema read_schema(const std::string& path) {
  TextInput input(path);
  std::string json;
  while (json.size() <= limits::kSchemaBytes) {
    const std::string_view piece = input.read();
    if (piece.empty()) break;
    json += piece;
  }
  return compile_schema(json, input.name());
}

}  // namespace shears
