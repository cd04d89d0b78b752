// Compiles a JSON Schema to an automaton. docs/schemas.md lists the keywords.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace shears {

struct Schema {
  std::string shown;                 // As one line of JSON in its own order, for the model to read.
  std::vector<std::byte> automaton;  // For Automaton::parse(). All that it accepts fits the schema.
  std::vector<std::string> warnings;  // At most two, which name what was ignored.
};

// Throws a Failure that opens with `source` and names the keyword at fault, with its JSON pointer.
// It takes bounded time and memory, whatever the schema.
Schema compile_schema(std::string_view json, const std::string& source);

// Throws a Failure if a schema's text is too long to compile.
void check_schema_size(size_t bytes, const std::string& source);

// The path "-" is standard input.
Schema read_schema(const std::string& path);

}  // namespace shears
