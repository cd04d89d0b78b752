// The page and its pictures, from findings that a test makes up.

#include <cmath>

#include "tests/support/mentions.h"
#include "tools/lab/analyze/markup.h"
#include "tools/lab/analyze/report.h"

namespace shears {
namespace {

using Pieces = std::vector<std::string_view>;
using Texts = std::vector<std::string>;

Findings four_tokens() {
  return {.tokens = 4,
          .policy = "window",
          .budget = 2,
          .kv_heads = 4,
          .maps = {{1, 0, 3, {0.3F, 0.3F, 0.1F, 0.3F}}},
          .layers = {{1, 0.5, 0.25}, {NAN, 0.5, 0.25}, {0, 0.5, 0.25}},
          .errors = {{2, 0.5, 0.25}},
          .holders = {4, 0, 1, 4}};
}

TEST_CASE("markup in a text is escaped, and hidden characters are spelled out") {
  CHECK(escaped("<a href=\"x\">&amp;\t\n") == "&lt;a href=&quot;x&quot;&gt;&amp;amp;\t\n");
  CHECK(escaped(std::string_view("\0\x1b\r\x7f", 4)) ==
        "&lt;U+0000&gt;&lt;U+001B&gt;&lt;U+000D&gt;&lt;U+007F&gt;");
  CHECK(escaped("\xc2\x85\xef\xbf\xbf") == "&lt;U+0085&gt;&lt;U+FFFF&gt;");
  CHECK(escaped("é שלום") == "é שלום");
}

TEST_CASE("a character that tokens split goes with the first, and a broken one is replaced") {
  CHECK(escaped_pieces(Pieces{"a\xf0", "\x9f", "", "\x98\x80z"}) == Texts{"a😀", "", "", "z"});
  CHECK(escaped_pieces(Pieces{"\x80", "\xc3", "<", "\xe2\x82"}) ==
        Texts{"\uFFFD", "\uFFFD", "&lt;", "\uFFFD"});
}

TEST_CASE("each token is shaded by its holders, and no name or token becomes markup") {
  const Pieces pieces{"", "<script>", " caf\xc3", "\xa9\n"};
  const std::string page = html_page(four_tokens(), {"<b>", "a&b.txt", pieces});
  check_mentions(
      page,
      R"(dir="auto"><span class="gone" title="token 1, in 0 of 4 heads">&lt;script&gt;</span>)"
      R"(<span style="--shade:0.50" title="token 2, in 1 of 4 heads"> café</span>)"
      R"(<span style="--shade:1.00" title="token 3, in 4 of 4 heads"><i></i>)"
      "\n</span></div>");
  check_mentions(page, "<title>&lt;b&gt; on 4 tokens of a&amp;b.txt</title>");
  check_mentions(page, "2 of the 4 tokens end up in all 4 KV heads, 1 in some and 1 in none");
  for (const char* absent : {"<script", "<b>", "src=", "href=", "url(", "nan"}) {
    CHECK_MESSAGE(page.find(absent) == std::string::npos, absent);
  }
}

TEST_CASE("a map marks the runs of pivotal tokens") {
  // The strip runs from x = 104 to 696, so a token is 148 wide.
  const std::string svg = attention_plot(four_tokens());
  check_mentions(svg, R"(d="M104 80H400M548 80H696")");
  check_mentions(svg, ">75.0%<");
}

TEST_CASE("charts put points on their axes, and leave a gap for a missing one") {
  // The axes run from (56, 332) to (732, 72).
  check_mentions(persistence_plot(four_tokens()), R"(d="M56 72M732 332")");
  check_mentions(persistence_plot(four_tokens()), R"(d="M56 202L394 202L732 202")");
  check_mentions(error_plot(four_tokens()), R"(cx="394" cy="267")");
  check_mentions(error_plot(four_tokens()), R"(d="M56 72L732 332")");

  Findings beyond = four_tokens();
  beyond.errors[0].policy = 2;
  check_mentions(error_plot(beyond), R"(cx="394" cy="72")");
}

TEST_CASE("tables give shares in percent") {
  CHECK(persistence_table(four_tokens()).at(2) == Texts{"1", "-", "50.0%", "25.0%"});
  CHECK(error_table(four_tokens()).at(1) == Texts{"2", "50.0%", "50.0%", "25.0%", "50.0%"});
}

}  // namespace
}  // namespace shears
