// A chat template gives a clear Failure, or a format in which a chat can be written.
#include "tests/fuzz/target.h"
#include "tests/support/temp_folder.h"
#include "tools/support/program/failure.h"
#include "tools/support/template/probe.h"
#include "tools/support/template/strings.h"

namespace shears::fuzz {
namespace {

std::vector<std::string> template_seeds() {
  std::vector<std::string> inputs = {
      "{{ bos_token }}{% for m in messages %}<{{ m.role }}>{{ m.content | trim }}{{ eos_token }}"
      "{% endfor %}{% if add_generation_prompt %}<assistant>{{ '<think>' if enable_thinking }}{% "
      "endif %}"};
  const std::string lines = read_file(SHEARS_FIXTURES "/../tools/support/template/expressions.txt");
  for (const std::string_view line : jinja::split_lines(lines)) inputs.emplace_back(line);
  return inputs;
}

void run_template(std::string_view input) try {
  const ChatTemplate jinja(std::string(input), "<s>", "</s>", 0);
  const ProbedFormat probed(jinja, input.size() % 2 == 0);
  const SpokenTurn chat[] = {{Speaker::system, "Sys"}, {Speaker::user, "Ask"}};
  const std::string text = streamed_chat(probed.format(), jinja, chat);
  expect(text.find("Sys") < text.rfind("Ask") && text.find("Ask") != text.npos,
         "every message is written", text);
} catch (const Failure& failure) {
  // A template words its own exceptions, and may leave one empty.
  if (input.find("raise_exception") == input.npos) expect_clear(failure.what());
}

}  // namespace

const Target kTemplate = {"template", template_seeds, run_template, nullptr, 1 << 10};

}  // namespace shears::fuzz
