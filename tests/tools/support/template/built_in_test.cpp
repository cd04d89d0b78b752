// The built-in formats. published_test.py compares them with published templates, where those are
// at hand.
#include <doctest/doctest.h>

#include "tests/support/mentions.h"
#include "tools/support/program/failure.h"
#include "tools/support/template/probe.h"

namespace shears {
namespace {

// The signs of a template are only part of one, so they stand in a comment.
std::string written_chat(const std::string& signs, const ChatChoice& choice,
                         const std::vector<SpokenTurn>& chat, size_t piece = SIZE_MAX) {
  constexpr std::time_t kFifthOfMarch2025 = 1'741'132'800;
  const ChatTemplate jinja("{# " + signs + " #}", "<s>", "</s>", kFifthOfMarch2025);
  return streamed_chat(*unwrap(choose_chat_format(signs, choice)), jinja, chat, piece);
}

const std::vector<SpokenTurn> kChat = {{Speaker::system, "S "},
                                       {Speaker::user, " U "},
                                       {Speaker::assistant, " A "},
                                       {Speaker::user, "V"}};

std::string own_prompt(const std::string& jinja) {
  const std::string text = written_chat(jinja, {}, {{Speaker::user, "U"}});
  constexpr std::string_view kOpening = "<|im_start|>system\n";
  if (!text.starts_with(kOpening)) return "";
  return text.substr(kOpening.size(), text.find("<|im_end|>") - kOpening.size());
}

TEST_CASE("each format is known by the signs of its templates, and writes its own markup") {
  const std::string chatml =
      "<|im_start|>system\nS <|im_end|>\n<|im_start|>user\n U <|im_end|>\n"
      "<|im_start|>assistant\n A "
      "<|im_end|>\n<|im_start|>user\nV<|im_end|>\n<|im_start|>assistant\n";
  const auto llama3 = [](const std::string& date) {
    const auto header = [](const std::string& role) {
      return "<|start_header_id|>" + role + "<|end_header_id|>\n\n";
    };
    const std::string dates = "Cutting Knowledge Date: December 2023\nToday Date: " + date + "\n\n";
    return "<s>" + header("system") + (date.empty() ? "" : dates) + "S<|eot_id|>" + header("user") +
           "U<|eot_id|>" + header("assistant") + "A<|eot_id|>" + header("user") + "V<|eot_id|>" +
           header("assistant");
  };
  const std::pair<const char*, std::string> cases[] = {
      {"<|im_start|>", chatml},
      {"<|im_start|> enable_thinking is false", chatml},
      {R"(<|im_start|>assistant\n<think>\n)", chatml + "<think>\n"},
      {"<|start_header_id|> <|eot_id|>", llama3("")},
      {"<|start_header_id|> Cutting Knowledge Date: December 2023", llama3("26 Jul 2024")},
      {"strftime_now Cutting Knowledge Date: December 2023", llama3("05 Mar 2025")},
      {"[INST] <<SYS>>", "<s>[INST] <<SYS>>\nS \n<</SYS>>\n\n U [/INST] A </s><s>[INST] V [/INST]"},
      {"<|user|> eos_token",
       "<|system|>\nS </s>\n<|user|>\n U </s>\n<|assistant|>\n A "
       "</s>\n<|user|>\nV</s>\n<|assistant|>\n"},
      {"'[INST] ' ' [/INST]'", "<s>[INST] S \n\n U  [/INST] A </s>[INST] V [/INST]"},
      {"' [INST] ' ' [/INST]'", "<s> [INST] S \n\n U  [/INST]  A </s> [INST] V [/INST]"},
      {"[AVAILABLE_TOOLS] [INST] ", "<s>[INST] S \n\n U [/INST] A</s>[INST] V[/INST]"},
      {"[SYSTEM_PROMPT] [INST] ",
       "<s>[SYSTEM_PROMPT] S [/SYSTEM_PROMPT][INST]  U [/INST]  A </s>[INST] V[/INST]"},
      {"<start_of_turn>",
       "<s><start_of_turn>user\nS \n\nU<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
       "<start_of_turn>user\nV<end_of_turn>\n<start_of_turn>model\n"},
  };
  for (const auto& [jinja, expected] : cases) CHECK(written_chat(jinja, {}, kChat) == expected);
  CHECK(written_chat("", {"qwen3", false}, kChat) == chatml + "<think>\n\n</think>\n\n");
  CHECK(written_chat("", {"chatml", false}, kChat) == chatml);
}

TEST_CASE("Qwen3.5 opens a thought, and takes a later system turn in a user's") {
  const std::string signs =
      "<|im_start|> No user query found in messages. enable_thinking is false";
  const std::string turns =
      "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n"
      "A<|im_end|>\n<|im_start|>user\nV<|im_end|>\n<|im_start|>assistant\n<think>\n";
  CHECK(written_chat(signs, {}, kChat) == turns);
  CHECK(written_chat(signs, {.reasoning = false}, kChat) == turns + "\n</think>\n\n");
  std::vector<SpokenTurn> chat = kChat;
  chat.back().speaker = Speaker::system;
  CHECK(written_chat(signs, {}, chat) == turns);
}

TEST_CASE("Gemma 4 is asked to think in its first system turn, and its sizes decline differently") {
  const std::string edge = "<|turn> <turn|>";
  const std::string large = edge + R"( <|channel>thought\n<channel|>)";
  const std::string turn = "<|turn>user\nU<turn|>\n";
  const std::string reply = "<|turn>model\n";
  const std::string thinking = "<s><|turn>system\n<|think|>\n";
  const SpokenTurn& user = kChat[1];
  const std::string alone = thinking + "<turn|>\n" + turn + reply;
  const std::string between = thinking + "S<turn|>\n" + turn + "<|turn>system\nS<turn|>\n" + reply;
  for (const std::string& signs : {edge, large}) {
    CHECK(written_chat(signs, {}, {user}) == alone);
    CHECK(written_chat(signs, {}, {kChat[0], user, kChat[0]}) == between);
  }
  CHECK(written_chat(edge, {.reasoning = false}, {user}) == "<s>" + turn + reply);
  CHECK(written_chat(large, {.reasoning = false}, {user}) ==
        "<s>" + turn + reply + "<|channel>thought\n<channel|>");
}

TEST_CASE("SmolLM3 gets the date, and the prompt of its reasoning mode") {
  const std::string jinja =
      R"(<|im_start|> {{- "Reasoning Mode: " }}{{- "You are slow.\n\n" }}{{- "You are quick.\n\n" }})";
  const std::string slow = written_chat(jinja, {}, {{Speaker::user, "U"}});
  check_mentions(slow, "05 March 2025\nReasoning Mode: /think\n");
  check_mentions(slow, "\n\nYou are slow.\n\n<|im_start|>user\n");
  CHECK(written_chat(jinja, {}, {{Speaker::system, ""}, {Speaker::user, "U"}}) == slow);
  const std::string quick = written_chat(jinja, {.reasoning = false}, {{Speaker::user, "U"}});
  check_mentions(quick, "You are quick.");
  CHECK(quick.ends_with("assistant\n<think>\n\n</think>\n"));
}

TEST_CASE("a message is trimmed the same, wherever its pieces were cut") {
  const std::string inside = "\u7f8a a\u00a0 " + std::string(700, '\n') + "\u00e9\u2013";
  const std::string padding = " \n\u3000\u00a0\t";
  const std::string expected =
      "<s><start_of_turn>user\n" + inside + "<end_of_turn>\n<start_of_turn>model\n";
  const std::string message = padding + inside + padding;
  for (const size_t piece : {1, 2, 3, 7, 300, 1000}) {
    CHECK(written_chat("", {"gemma"}, {{Speaker::user, message}}, piece) == expected);
  }
  check_mentions(written_chat("", {"gemma"}, {{Speaker::user, "a \xe3\x80"}}), "a \xe3\x80<end");
}

TEST_CASE("the model's own system prompt is the template's constant system turn") {
  CHECK(own_prompt("{{ '<|im_start|>system\nBe kind<|im_end|>\n' }}") == "Be kind");
  CHECK(own_prompt("{% if x %}<|im_start|>system\nBe kind<|im_end|>\n") == "Be kind");
  CHECK(own_prompt(R"({{ "<|im_start|>system\nIt's \"A\"\nB<|im_end|>\n" }})") == "It's \"A\"\nB");

  const std::string variable = R"({{ '<|im_start|>system\n' + m.content + '<|im_end|>\n' }})";
  const std::string constant = R"({{ '<|im_start|>system\nB<|im_end|>\n' }})";
  CHECK(own_prompt(variable).empty());
  CHECK(own_prompt(variable + constant) == "B");
  CHECK(own_prompt("<|im_start|>system\n{{ text }}<|im_end|>\n").empty());
  CHECK(own_prompt("'<|im_start|>system\nCut off\\").empty());
  CHECK(written_chat(constant, {}, {{Speaker::system, ""}, {Speaker::user, "U"}})
            .starts_with("<|im_start|>user"));
}

TEST_CASE("a look-alike is no known format, and an unknown name is refused with the others") {
  for (const char* jinja :
       {"", "[INST]{{ text }}", "<|im_start|>user<|im_sep|>", "<|user|><|end|> eos_token"}) {
    CHECK(*choose_chat_format(jinja, {}) == nullptr);
  }
  const Status status = choose_chat_format("", {"vicuna"}).status();
  check_mentions(status.message(), "'vicuna'; these are built in: chatml,");
  check_mentions(status.message(), "gemma4-edge, raw");
}

}  // namespace
}  // namespace shears
