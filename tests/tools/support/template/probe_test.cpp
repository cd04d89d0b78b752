#include "tools/support/template/probe.h"

#include <doctest/doctest.h>

#include "tools/support/program/failure.h"

namespace shears {
namespace {

const std::string kTurns =
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}"
    "{% endfor %}";
const std::string kReply = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

struct Probed {
  explicit Probed(const std::string& source, bool reasoning = true)
      : jinja(source, "<s>", "</s>"), probed(jinja, reasoning) {}

  // A message is one letter, which also names its speaker. A capital is an empty message.
  std::string write(std::string_view letters) const {
    std::vector<SpokenTurn> chat;
    for (const char letter : letters) {
      using enum Speaker;
      chat.push_back({letter == 'u'   ? user
                      : letter == 'a' ? assistant
                                      : system,
                      letter == 'S' ? "" : std::string{letter}});
    }
    return streamed_chat(probed.format(), jinja, chat);
  }

  ChatTemplate jinja;
  ProbedFormat probed;
};

TEST_CASE("a template that writes a built-in format gets that format") {
  const Probed plain(kTurns + kReply);
  CHECK(std::string(plain.probed.format().name) == "chatml");
  CHECK(plain.probed.difference().empty());
}

TEST_CASE("a template that only resembles a built-in format gets its own markup") {
  const std::string always = "<|im_start|>system\nIt's {French}.<|im_end|>\n";
  const Probed french(always + kTurns + kReply + "Reply: ");
  CHECK(french.probed.difference().empty());
  CHECK(french.write("u") ==
        always + "<|im_start|>user\nu<|im_end|>\n<|im_start|>assistant\nReply: ");
  CHECK(
      french.write("su").starts_with(always + "<|im_start|>system\ns<|im_end|>\n<|im_start|>user"));
  CHECK(french.write("Su") == french.write("u"));
  CHECK(french.write("uaSu") == french.write("uau"));
  CHECK(french.write("uasu").ends_with(
      "a<|im_end|>\n<|im_start|>system\ns<|im_end|>\n<|im_start|>user\nu<|im_end|>\n"
      "<|im_start|>assistant\nReply: "));
}

TEST_CASE("a default system prompt is found wherever the template has it, and can be left out") {
  const Probed kind(
      "{% set own = {'role': 'system', 'content': \"Don't lie.\"} %}"
      "{% set messages = messages if messages[0].role == 'system' else [own] + messages %}" +
      kTurns + kReply);
  CHECK(kind.write("u").starts_with("<|im_start|>system\nDon't lie.<|im_end|>\n<|im_start|>user"));
  CHECK(kind.write("Su").starts_with("<|im_start|>user"));
}

TEST_CASE("a turn ends where a token does, and a refused system prompt starts the first turn") {
  const Probed strict(
      "{{ bos_token }}{% for m in messages %}{{ raise_exception('no') if m.role == 'system' }}"
      "<{{ m.role }}>{{ m.content | trim }}<end>{% endfor %}"
      "{{ '<assistant>' if add_generation_prompt else eos_token }}");
  CHECK(std::string(strict.probed.format().user.close) == "<end>");
  CHECK(strict.probed.format().user.trim == Trim::both);
  CHECK(strict.write("suasu") ==
        "<s><user>s\n\nu<end><assistant>a<end><user>s\n\nu<end><assistant>");
}

TEST_CASE("a thought that the template opens is closed without reasoning, and under a schema") {
  const std::string source =
      "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
      "{{ '[assistant]<think>' if add_generation_prompt }}";
  CHECK(Probed(source).write("uau") == "[user]u[assistant]a[user]u[assistant]<think>");
  CHECK(Probed(source, false).write("u") == "[user]u[assistant]<think></think>");
  CHECK(std::string(Probed(source).probed.format().direct_reply) == "<think></think>");
}

TEST_CASE("what a stream cannot write is named or refused") {
  CHECK(Probed("{% for m in messages %}{{ loop.index }}: {{ m.content }}\n{% endfor %}")
            .probed.difference() == "earlier turns");
  CHECK_THROWS_WITH(Probed("{{ messages[0].content | tojson }}"),
                    "it changes the text of a user's message, but Shears prefills each message "
                    "unchanged as it arrives");
  CHECK_THROWS_WITH(Probed("{{ ('a' * 99999) | first }}"),
                    "line 1: it takes more than 262144 steps");
  CHECK_THROWS_WITH(Probed("Hello"), "it does not write the user's message");
}

}  // namespace
}  // namespace shears
