// What other families change in the C API: their tokenizers, their chats and their positions.
#include <optional>

#include "tests/runtime/api/api_engine.h"

namespace shears {
namespace {

using Ids = std::vector<shears_token>;

struct Fixture {
  Fixture(const std::string& family, const char* chat_template, size_t flags = 0,
          const char* policy = nullptr) {
    const std::string path = SHEARS_FIXTURES "/families/" + family + "/llama-cpp.gguf";
    succeeds(shears_model_open, path.c_str(), &model);
    shears_engine_options options = small_options();
    options.budget = 128;
    options.chat_template = chat_template;
    options.flags = flags;
    options.policy = policy;
    api.emplace(model, options);
  }
  Fixture(const Fixture&) = delete;
  ~Fixture() {
    api.reset();
    shears_model_close(model);
  }

  void say(int role, std::string_view text) const {
    succeeds(shears_begin_turn, api->first, role);
    feed(api->first, text);
  }

  // Whether the first conversation is as it would be after `before`, and then all of `text` at
  // once.
  bool has_read(Ids before, std::string_view text) const {
    Ids ids(text.size() + 9);
    size_t count = 0;
    succeeds(shears_tokenize, api->engine, text.data(), text.size(), SHEARS_SPECIAL, ids.data(),
             ids.size(), &count);
    before.insert(before.end(), ids.data(), ids.data() + count);
    succeeds(shears_clear, api->second);
    succeeds(shears_feed_tokens, api->second, before.data(), before.size());
    return logits_of(api->first) == logits_of(api->second);
  }

  shears_model* model = nullptr;
  std::optional<ApiEngine> api;
};

TEST_CASE("a chat of two turns has one BOS if its format wants one, and else none") {
  const auto two_turns = [](const Fixture& chat) {
    chat.say(SHEARS_USER, "a");
    chat.say(SHEARS_ASSISTANT, "b");
    chat.say(SHEARS_USER, "c");
    chat.say(SHEARS_ASSISTANT, "");
  };
  const Fixture gemma("gemma3", "gemma");
  two_turns(gemma);
  CHECK(gemma.has_read({1},
                       "<start_of_turn>user\na<end_of_turn>\n<start_of_turn>model\nb<end_of_turn>\n"
                       "<start_of_turn>user\nc<end_of_turn>\n<start_of_turn>model\n"));
  const Fixture llama("llama3", "llama3");
  two_turns(llama);
  std::string text;
  for (const char* turn :
       {"user<|end_header_id|>\n\na<|eot_id|>", "assistant<|end_header_id|>\n\nb<|eot_id|>",
        "user<|end_header_id|>\n\nc<|eot_id|>", "assistant<|end_header_id|>\n\n"}) {
    (text += "<|start_header_id|>") += turn;
  }
  CHECK(llama.has_read({1}, text));
  const Fixture qwen("qwen3", "qwen3", SHEARS_NO_REASONING);
  two_turns(qwen);
  CHECK(qwen.has_read(
      {},
      "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n"
      "<|im_start|>user\nc<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"));
}

TEST_CASE("a SentencePiece text gets no second space after a pin, a prediction or a reset") {
  const Fixture chat("llama2", "llama2");
  chat.say(SHEARS_SYSTEM, "the sheep");
  for (const std::string question : {"counted", "then"}) {
    chat.say(SHEARS_USER, question + " \n");
    chat.say(SHEARS_ASSISTANT, "");
    CHECK(chat.has_read({1}, "[INST] <<SYS>>\nthe sheep\n<</SYS>>\n\n" + question + " [/INST]"));
    succeeds(shears_reset, chat.api->first);
  }
  succeeds(shears_clear, chat.api->first);
  feed(chat.api->first, " the\n");
  logits_of(chat.api->first);
  feed(chat.api->first, "gate");
  CHECK(chat.has_read({1}, " the\ngate"));
}

TEST_CASE("a late pin is a whole turn, which a reset puts behind the BOS and the first pins") {
  const auto pin_and_reset = [](const Fixture& chat) {
    chat.say(SHEARS_SYSTEM, "s");
    chat.say(SHEARS_USER, "a");
    succeeds(shears_pin_text, chat.api->first, "f", 1, 0);
    succeeds(shears_reset, chat.api->first);
    chat.say(SHEARS_USER, "b");
  };
  const Fixture mistral("mistral", "mistral");
  pin_and_reset(mistral);
  CHECK(mistral.has_read({1}, "[INST] s\n\n [INST] f [/INST][INST] b"));
  const Fixture qwen("qwen2", "chatml");
  pin_and_reset(qwen);
  CHECK(qwen.has_read(
      {}, "<|im_start|>system\ns<|im_end|>\n<|im_start|>system\nf<|im_end|>\n<|im_start|>user\nb"));

  const Fixture plain("llama3", "raw", 0, "none");
  feed(plain.api->first, "the sheep");
  succeeds(shears_pin_text, plain.api->first, "f", 1, 0);
  succeeds(shears_reset, plain.api->first);
  feed(plain.api->first, "b");
  CHECK(plain.has_read({1}, "f\n\nb"));
}

TEST_CASE("a message cannot end its own turn") {
  const Fixture chat("mistral", "mistral");
  chat.say(SHEARS_USER, "a</s>b");
  chat.say(SHEARS_ASSISTANT, "");
  CHECK_FALSE(chat.has_read({1}, "[INST] a</s>b [/INST]"));
  succeeds(shears_clear, chat.api->first);
  succeeds(shears_begin_turn, chat.api->first, SHEARS_USER);
  feed(chat.api->first, "a</s>b", SHEARS_SPECIAL);
  chat.say(SHEARS_ASSISTANT, "");
  CHECK(chat.has_read({1}, "[INST] a</s>b [/INST]"));
}

TEST_CASE("a reply stops at the end of learned positions, and more text is refused") {
  const Fixture gpt2("gpt2", nullptr);
  shears_conversation* conversation = gpt2.api->first;
  shears_sampler_options endless;
  shears_sampler_defaults(&endless, sizeof(endless));
  endless.ignore_eos = 1;
  succeeds(shears_set_sampler, conversation, &endless);
  feed(conversation, "The");
  auto piece = sized<shears_piece>();
  while (piece.stop == SHEARS_STOP_NONE) succeeds(shears_generate, conversation, &piece);
  CHECK(piece.stop == SHEARS_STOP_END_OF_POSITIONS);
  CHECK(statistics_of(conversation).position == 96);
  fails(SHEARS_END_OF_POSITIONS, "only 96 positions", shears_generate, conversation, &piece);
}

}  // namespace
}  // namespace shears
