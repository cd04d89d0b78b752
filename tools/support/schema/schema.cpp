#include "tools/support/schema/schema.h"

#include <utility>

#include "tools/support/files/text_input.h"
#include "tools/support/program/limits.h"
#include "tools/support/schema/assembler.h"
#include "tools/support/schema/translate.h"

namespace shears {

void check_schema_size(size_t bytes, const std::string& source) {
  if (bytes <= limits::kSchemaBytes) return;
  throw Failure(source + ": the schema is longer than the limit of " +
                std::to_string(limits::kSchemaBytes) + " bytes");
}

Schema compile_schema(std::string_view json, const std::string& source) {
  check_schema_size(json.size(), source);
  const schema::Json root = parse_ordered_json(json, source);
  schema::Effort effort(source);
  schema::Grammar grammar(effort);
  schema::Languages languages(effort);
  auto [value, warnings] = schema::translate(root, source, grammar, languages);
  return {.shown = dump_json(root),
          .automaton = schema::assemble(grammar, value),
          .warnings = std::move(warnings)};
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
