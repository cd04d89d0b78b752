// shears template: prints the prompt that a model's template makes of a chat request.
#include <memory>
#include <optional>
#include <string>

#include "tools/cli/commands.h"
#include "tools/support/engine/engine_flags.h"
#include "tools/support/engine/turn_style.h"
#include "tools/support/files/text_input.h"
#include "tools/support/program/limits.h"
#include "tools/support/program/output.h"
#include "tools/support/template/chat_template.h"

namespace shears {
namespace {

struct TemplateFlags {
  EngineFlags engine;
  TurnStyle turns;
  std::optional<std::string> request;
};

jinja::Value read_request(const std::string& path) {
  TextInput input(path);
  return jinja::from_json(input.read_all(limits::kTemplateValueBytes), input.name());
}

void print_prompt(const TemplateFlags& given) {
  if (!given.request) throw UsageError("give a chat request with -f FILE, or -f - for a pipe");
  const jinja::Value request = read_request(*given.request);
  const ModelHandle model = given.engine.open_model();
  Output output;
  output.put_text(given.turns.render(model.get(), request));
  output.flush();
}

Action declare_template(Flags& flags) {
  const auto given = std::make_shared<TemplateFlags>();
  flags.text("-f,--file", "FILE", given->request,
             "A file that holds the JSON body of a request to /v1/chat/completions, or - for "
             "standard input");
  given->turns.declare_template(flags);
  given->engine.declare_model(flags);
  return [given] { print_prompt(*given); };
}

}  // namespace

const Command kTemplateCommand = {
    .name = "template",
    .summary = "Print the prompt that a chat template renders for a request",
    .description =
        "Runs the model's Jinja chat template on the messages, tools and chat_template_kwargs of "
        "a\n"
        "request, and prints the result exactly, with no newline after it.\n\n"
        "  shears template -m model.gguf -f request.json\n"
        "  shears template --chat-template-file mine.jinja -f request.json",
    .declare = declare_template,
};

}  // namespace shears
