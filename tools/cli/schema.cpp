// shears schema: checks a JSON Schema, and writes its automaton for the C API.
#include "tools/support/schema/schema.h"

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "tools/cli/commands.h"
#include "tools/support/files/output_file.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

struct SchemaFlags {
  std::optional<std::string> file;
  std::optional<std::string> output;
};

void compile(const SchemaFlags& options) {
  if (!options.file) throw UsageError("name a file with a JSON Schema, or - for a pipe");
  if (std::error_code absent;
      options.output && std::filesystem::equivalent(*options.file, *options.output, absent)) {
    throw UsageError("-o would replace the schema itself");
  }
  const Schema schema = read_schema(*options.file);
  for (const std::string& warning : schema.warnings) warn("%s", warning.c_str());
  if (!options.output) {
    std::printf("The schema is supported. Its automaton has %zu bytes.\n", schema.automaton.size());
    return;
  }
  require_replaceable(*options.output, FileKind::other);
  OutputFile output(*options.output);
  output.write(schema.automaton);
  output.sync();
  output.commit();
  std::printf("Wrote %zu bytes to %s.\n", schema.automaton.size(), options.output->c_str());
}

Action declare_schema(Flags& flags) {
  const auto options = std::make_shared<SchemaFlags>();
  flags.text("file", "FILE", options->file,
             "A file that holds a JSON Schema, or - for standard input");
  flags.text("-o,--output", "FILE", options->output, "Write the compiled automaton to FILE");
  return [options] { compile(*options); };
}

}  // namespace

const Command kSchemaCommand = {
    .name = "schema",
    .summary = "Check a JSON Schema, or compile it for the C API",
    .description =
        "Compiles a JSON Schema to an automaton, which shears_set_automaton() in the C API uses\n"
        "to constrain replies. The file works with any model. Without -o, the schema is only\n"
        "checked.\n\n"
        "  shears schema person.json\n"
        "  shears schema person.json -o person.automaton",
    .declare = declare_schema,
};

}  // namespace shears
