// What the interpreter refuses. published_test.py compares what it renders with Jinja.
#include "tools/support/template/interpreter.h"

#include <doctest/doctest.h>

#include "tests/support/mentions.h"
#include "tools/support/program/limits.h"

namespace shears {
namespace {

std::string rendered_or_refused(const std::string& source) try {
  return jinja::render(jinja::parse(source), jinja::Value::dict({}), 0, limits::kTemplateSteps)
      .text();
} catch (const Failure& failure) {
  return failure.what();
}

std::string times(size_t count, const std::string& text) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST_CASE("a template's line ends are LF, however it was saved") {
  CHECK(rendered_or_refused("{% if true %}\r\na\r{{ 'b\r\n' }}{% endif %}c\r\n") == "a\nb\nc");
}

TEST_CASE("what is not supported is named, with its line") {
  const std::pair<const char*, const char*> cases[] = {
      {"{% include 'a' %}", "line 3: the tag 'include' is not supported"},
      {"{{ 1 | wordwrap }}", "line 3: the filter 'wordwrap' is not supported"},
      {"{{ 1 is escaped }}", "the test 'escaped' is not supported"},
      {"{{ 'a'.zfill(3) }}", "the method 'zfill' is not supported"},
      {"{{ [].append(3) }}", "the function or method 'append' is not supported"},
      {"{{ 'a' | indent(tabs=1) }}", "the argument 'tabs' is not supported"},
      {"{{ '%s' % 1 }}", "the operator on strings '%' is not supported"},
      {"{{ '{:>3}'.format(1) }}", "the field '{:>3}' is not supported"},
      {"{{ 'ß' | upper }}", "changing the case of '\\xc3\\x9f' is not supported"},
      {"{{ {}.items }}", "a function cannot be printed"},
      {"{{ 2 ** 64 }}", "an integer does not fit in 64 bits"},
      {"{{ user.name }}", "line 3: 'user' is undefined"},
      {"{% endif %}", "line 3: 'endif' stands where a tag that fits here is needed"},
      {"{% for a in b %}", "the template's end stands where 'endfor' is needed"}};
  for (const auto& [source, message] : cases) {
    check_mentions(rendered_or_refused(std::string("a\n\n") + source), message);
  }
}

TEST_CASE("steps, depth and sizes are bounded") {
  const std::string grow = "{% set n = namespace(a='a') %}{% for i in range(99) %}{% set n.a = ";
  const std::pair<std::string, const char*> cases[] = {
      {"{% set a = 'a' * 9999999 %}{% for i in range(99) %}{{ 'b' in a }}{% endfor %}",
       "8388608 steps"},
      {"{{ ('a' * 3000000) | first }}", "8388608 steps"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "macros nest more than 256"},
      {"{{ " + times(300, "(") + "1" + times(300, ")") + " }}", "nests more than 256"},
      {"{{ 1" + times(300, " + 1") + " }}", "nests more than 256"},
      {"{{ " + times(300, "not ") + "1 }}", "nests more than 256"},
      {times(300, "{% if 1 %}"), "nests more than 256"},
      {grow + "n.a + n.a %}{% endfor %}", "larger than 16.0 MiB"},
      {grow + "[n.a, n.a] %}{% endfor %}", "larger than 16.0 MiB"},
      {grow + "[n.a] %}{% endfor %}", "more than 64 levels deep"},
      {"{{ 'ab' * 999999999999 }}", "larger than 16.0 MiB"},
      {"{% set a = 'a' * 9999 %}{{ a.replace('a', a) }}", "larger than 16.0 MiB"},
      {"{% set a = 'a' * 9999 %}{% for i in a %}{{ a }}{% endfor %}", "larger than 16.0 MiB"},
      {std::string((1 << 20) + 1, 'a'), "larger than 1.0 MiB"}};
  for (const auto& [source, message] : cases) check_mentions(rendered_or_refused(source), message);
}

}  // namespace
}  // namespace shears
