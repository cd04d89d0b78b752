// Text, tokens, turns, pins and questions.
#include <atomic>
#include <thread>

#include "tests/runtime/api/api_engine.h"
#include "tests/support/test_engine.h"

namespace shears {
namespace {

struct Input : ApiModel, ApiEngine {
  explicit Input(const TinyModel& tiny = TinyModel(),
                 shears_engine_options options = small_options())
      : ApiModel(tiny), ApiEngine(model, options) {}

  std::vector<Token> tokens_of(std::string_view text, unsigned flags = 0) const {
    size_t count = 0;
    succeeds(shears_tokenize, engine, text.data(), text.size(), flags, nullptr, 0, &count);
    std::vector<Token> tokens(count);
    succeeds(shears_tokenize, engine, text.data(), text.size(), flags, tokens.data(), count,
             &count);
    return tokens;
  }
  // Whether the first conversation has read exactly that.
  bool has_read(std::string_view marked_up) const {
    const std::vector<Token> tokens = tokens_of(marked_up, SHEARS_SPECIAL);
    succeeds(shears_clear, second);
    succeeds(shears_feed_tokens, second, tokens.data(), tokens.size());
    return logits_of(first) == logits_of(second);
  }
};

TEST_CASE_FIXTURE(Input, "text in any pieces, between another's, gives the engine's own logits") {
  const std::string text = prose(300);
  for (size_t i = 0; i < text.size(); i += 3) {
    feed(first, text.substr(i, 3));
    feed(second, "other");
  }
  const TestEngine plain(TinyModel(), {.cache = {.budget = 64, .pooled = true}});
  const std::vector<float> all = plain.logits_of(tokens_of(text));
  CHECK(logits_of(first) == std::vector(all.end() - kTinyShape.vocabulary, all.end()));

  const shears_statistics statistics = statistics_of(first);
  CHECK(statistics.position == tokens_of(text).size());
  CHECK(statistics.prompt_tokens == statistics.position);
  CHECK(statistics.evicted == plain.conversation().cache().evicted());
  CHECK(statistics.evicted > 0);
  CHECK(statistics.waiting_bytes == 0);
  CHECK(statistics_of(second).waiting_bytes > text.size());
}

TEST_CASE_FIXTURE(Input, "any bytes are text, and markup is too unless it is asked for") {
  for (const std::string& text :
       {std::string("\xe2\x82"), std::string("\xff"), std::string("\xc0\x80"),
        std::string("\xed\xa0\x80"), std::string(1, '\0')}) {
    std::string bytes;
    for (const Token token : tokens_of(text)) {
      size_t length = 0;
      bytes += *shears_token_bytes(engine, token, &length);
      CHECK(length == 1);
    }
    CHECK(bytes == text);
  }
  CHECK(tokens_of("<|im_end|>").size() > 1);
  CHECK(tokens_of("<|im_end|>", SHEARS_SPECIAL) == std::vector<Token>{kTinyTurnEnd});
  CHECK(shears_token_ends(engine, kTinyTurnEnd) == 1);
  CHECK(shears_token_ends(engine, kTinyFirstByte) == 0);
  size_t length = 9;
  shears_token_bytes(engine, -5, &length);
  CHECK(length == 0);
}

TEST_CASE_FIXTURE(Input, "bad input changes nothing") {
  const float* logits = nullptr;
  fails(SHEARS_BAD_ARGUMENT, "feed a token first", shears_logits, first, &logits);
  feed(first, "the th");
  const Token tokens[] = {5, 301};
  fails(SHEARS_BAD_ARGUMENT, "token 301", shears_feed_tokens, first, tokens, 2);
  fails(SHEARS_BAD_ARGUMENT, "flags", shears_feed_text, first, "a", 1, 2);
  fails(SHEARS_BAD_ARGUMENT, "role is 0", shears_begin_turn, first, 0);
  fails(SHEARS_CANNOT_PIN, "can pin at most", shears_pin, first, 64);
  fails(SHEARS_BAD_ARGUMENT, "empty", shears_add_question, first, "", 0, 0);
  feed(first, "ing");
  CHECK(has_read("the thing"));
}

TEST_CASE("a model that wants BOS gets it once before text, and never before tokens") {
  TinyModel tiny;
  tiny.metadata["tokenizer.ggml.add_bos_token"] = true;
  const Input input(tiny);
  feed(input.first, "the");
  feed(input.first, " end");
  CHECK(input.has_read("<|im_start|>the end"));
}

TEST_CASE_FIXTURE(Input, "turns get their markup, and a reset returns to the system prompt") {
  const std::string system = "<|im_start|>system\nBe kind<|im_end|>\n";
  succeeds(shears_begin_turn, first, SHEARS_SYSTEM);
  feed(first, "Be kind");
  succeeds(shears_begin_turn, first, SHEARS_USER);
  feed(first, prose(200));
  logits_of(first);
  CHECK(statistics_of(first).pinned == tokens_of(system, SHEARS_SPECIAL).size());

  succeeds(shears_reset, first);
  succeeds(shears_begin_turn, first, SHEARS_USER);
  feed(first, "hi");
  succeeds(shears_begin_turn, first, SHEARS_ASSISTANT);
  CHECK(has_read(system + "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"));
}

TEST_CASE_FIXTURE(Input, "a system prompt too long to pin is refused once") {
  succeeds(shears_begin_turn, first, SHEARS_SYSTEM);
  feed(first, prose(100));
  fails(SHEARS_CANNOT_PIN, "pinned_tokens", shears_begin_turn, first, SHEARS_USER);
  succeeds(shears_begin_turn, first, SHEARS_USER);
  CHECK(has_read("<|im_start|>system\n" + prose(100) + "<|im_end|>\n<|im_start|>user\n"));
}

TEST_CASE("DeepSeek's turn markers are control tokens, though its files do not flag them") {
  TinyModel tiny;
  const std::string marker = "<\uff5cUser\uff5c>";
  std::get<std::vector<std::string>>(tiny.metadata.at("tokenizer.ggml.tokens"))[kTinyTurnStart] =
      marker;
  std::get<std::vector<int32_t>>(tiny.metadata.at("tokenizer.ggml.token_type"))[kTinyTurnStart] = 4;
  const Input input(tiny);
  CHECK(input.tokens_of(marker, SHEARS_SPECIAL) == std::vector<Token>{kTinyTurnStart});
  CHECK(input.tokens_of(marker).size() > 4);
}

TEST_CASE("a chat format can be given as data, which the engine copies") {
  std::string user_open = "{user}<|im_start|>";
  const shears_turn_markup system{"S:", nullptr, "\n", SHEARS_TRIM_NONE};
  const shears_turn_markup later_system{"Note:", nullptr, "\n", SHEARS_TRIM_NONE};
  shears_turn_markup user{user_open.c_str(), nullptr, "<|im_end|>", SHEARS_TRIM_BOTH};
  const shears_turn_markup assistant{"A:", " ", "\n", SHEARS_TRIM_NONE};
  shears_chat_format format{
      sizeof(format),       "mine",  0,      &system, &user, &assistant, nullptr, &later_system,
      "<|im_start|>Help\n", "Well,", nullptr};
  shears_engine_options options = small_options();
  options.chat_format = &format;
  const Input input(TinyModel(), options);
  user_open.assign(user_open.size(), '?');
  for (const int role : {SHEARS_USER, SHEARS_ASSISTANT, SHEARS_SYSTEM}) {
    succeeds(shears_begin_turn, input.first, role);
    feed(input.first, " a ");
  }
  succeeds(shears_begin_turn, input.first, SHEARS_ASSISTANT);
  CHECK(input.has_read("<|im_start|>Help\n{user}<|im_start|>a<|im_end|>A:  a \nNote: a \nA:Well,"));
  CHECK(statistics_of(input.first).pinned ==
        input.tokens_of(format.own_system, SHEARS_SPECIAL).size());

  const auto check_refused = [&](const char* words) {
    shears_plan plan{};
    plan.size = sizeof(plan);
    fails(SHEARS_BAD_ARGUMENT, words, shears_engine_plan, input.model, &options, &plan);
  };
  const std::string huge(1 << 16, 'x');
  format.reply = huge.c_str();
  check_refused("bytes of markup; the limit is 65536");
  format.user_after_system = &user;
  check_refused("only one of user_after_system and later_system");
  format.name = "chatml";
  check_refused("no built-in one's name");
  format.system = nullptr;
  check_refused("must set its fields system, user and assistant");
  user.trim = 3;
  check_refused("trim is 3");
  options.chat_template = "gemma";
  check_refused("only one of chat_template and chat_format");
}

TEST_CASE("the resolver says if a template is missing, or only resembles a built-in format") {
  const auto notes_for = [](const TinyModel& tiny, const char* name) {
    shears_engine_options options = small_options();
    options.chat_template = name;
    shears_resolution resolution{};
    resolution.size = sizeof(resolution);
    succeeds(shears_engine_resolve, ApiModel(tiny).model, nullptr, &options, &resolution);
    return resolution.notes & (SHEARS_NOTE_NO_TEMPLATE | SHEARS_NOTE_LOOKALIKE);
  };
  CHECK(notes_for(TinyModel(), nullptr) == SHEARS_NOTE_LOOKALIKE);
  CHECK(notes_for(TinyModel(), "chatml") == 0);
  CHECK(notes_for(TinyModel({.chat_template = false}), nullptr) == SHEARS_NOTE_NO_TEMPLATE);
  CHECK(notes_for(TinyModel({.chat_template = false}), "raw") == 0);
}

TEST_CASE("a chat starts with the model's own system prompt, and needs a template") {
  TinyModel tiny;
  const std::string system = "<|im_start|>system\nHelp<|im_end|>\n";
  tiny.metadata["tokenizer.chat_template"] = "{{ '" + system + "' }}";
  const Input input(tiny);
  succeeds(shears_begin_turn, input.first, SHEARS_USER);
  CHECK(input.has_read(system + "<|im_start|>user\n"));
  CHECK(statistics_of(input.first).pinned == input.tokens_of(system, SHEARS_SPECIAL).size());

  fails(SHEARS_UNSUPPORTED, "no chat template", shears_begin_turn,
        Input(TinyModel({.chat_template = false})).first, SHEARS_USER);
}

TEST_CASE_FIXTURE(Input, "a reset keeps pinned tokens that were not yet read") {
  feed(first, "the first thing");
  succeeds(shears_pin, first, SHEARS_ALL_FED);
  feed(first, " and more");
  succeeds(shears_reset, first);
  feed(first, " went");
  CHECK(has_read("the first thing went"));
}

TEST_CASE_FIXTURE(Input, "a question steers the cache as the last tokens before its reply do") {
  for (const std::string& question : {std::string("who?"), prose(200)}) {
    const auto logits_after = [&](auto ask) {
      succeeds(shears_clear, first);
      succeeds(shears_begin_turn, first, SHEARS_USER);
      ask();
      feed(first, prose(question.size() > 128 ? 900 : 300));
      succeeds(shears_end_questions, first);
      return logits_of(first);
    };
    const std::vector<Token> tokens =
        tokens_of(question + "<|im_end|>\n<|im_start|>assistant\n", SHEARS_SPECIAL);
    const size_t count = std::min<size_t>(tokens.size(), 128);
    const auto asked = logits_after(
        [&] { succeeds(shears_add_question, first, question.c_str(), SHEARS_TERMINATED, 0); });
    CHECK(asked == logits_after([&] {
            succeeds(shears_add_question_tokens, first, &tokens[tokens.size() - count], count);
          }));
    CHECK(asked != logits_after([] {}));
  }
}

TEST_CASE_FIXTURE(Input, "another thread cancels a reading after its chunk, until it is resumed") {
  struct Handshake {
    std::atomic<int> chunks = 0;
    std::atomic<bool> cancelled = false;
  } shake;
  const auto progress = [](void* context) {
    auto& shared = *static_cast<Handshake*>(context);
    if (++shared.chunks == 2) {
      while (!shared.cancelled) std::this_thread::yield();
    }
  };
  succeeds(shears_set_progress, first, +progress, &shake);
  std::thread other([&] {
    while (shake.chunks < 2) std::this_thread::yield();
    fails(SHEARS_BUSY, "one at a time", shears_clear, second);
    shears_cancel(first);
    shake.cancelled = true;
  });
  const std::string text = prose(100'000);
  fails(SHEARS_CANCELLED, "cancelled", shears_feed_text, first, text.data(), text.size(), 0);
  other.join();
  CHECK(statistics_of(first).position == 48);
  CHECK(statistics_of(first).fed_bytes < text.size());
  fails(SHEARS_CANCELLED, "cancelled", shears_feed_text, first, "a", 1, 0);
  shears_resume(first);
  succeeds(shears_clear, first);
  feed(first, "a");
  CHECK(has_read("a"));
}

// Repeats `call` until it is not cancelled, and counts the times that it was.
template <class Call>
size_t cancels_in(shears_conversation* conversation, Call call) {
  for (size_t cancels = 0;; ++cancels) {
    shears_resume(conversation);
    const shears_code code = call();
    if (code == SHEARS_OK) return cancels;
    REQUIRE(code == SHEARS_CANCELLED);
  }
}

TEST_CASE("a chat that is cancelled after every chunk, within words too, loses nothing") {
  shears_engine_options options = small_options();
  options.chunk = 7;
  const Input input(TinyModel(), options);
  shears_conversation* chat = input.first;
  cancel_after_each_chunk(chat);
  const auto begin = [&](int role) {
    return cancels_in(chat, [&] { return shears_begin_turn(chat, role, nullptr); });
  };
  const auto say = [&](std::string_view text) {
    const uint64_t start = statistics_of(chat).fed_bytes;
    return cancels_in(chat, [&] {
      const std::string_view rest = text.substr(to_size(statistics_of(chat).fed_bytes - start));
      return shears_feed_text(chat, rest.data(), rest.size(), 0, nullptr);
    });
  };
  // One word of several chunks, and more text than the encoder holds back.
  std::string message = std::string(40, 'z') + " ";
  while (message.size() < 17'700) message += " thing";

  begin(SHEARS_SYSTEM);
  say("Be kind");
  CHECK(begin(SHEARS_USER) > 0);
  CHECK(say(message) > 0);
  begin(SHEARS_ASSISTANT);
  const float* logits = nullptr;
  CHECK(cancels_in(chat, [&] { return shears_logits(chat, &logits, nullptr); }) > 0);

  shears_resume(chat);
  succeeds(shears_begin_turn, input.second, SHEARS_SYSTEM);
  feed(input.second, "Be kind");
  succeeds(shears_begin_turn, input.second, SHEARS_USER);
  feed(input.second, message);
  succeeds(shears_begin_turn, input.second, SHEARS_ASSISTANT);
  CHECK(logits_of(chat) == logits_of(input.second));
  CHECK(statistics_of(chat).position == statistics_of(input.second).position);
  CHECK(statistics_of(chat).pinned == statistics_of(input.second).pinned);
}

TEST_CASE("a reset keeps the system prompt and reads no more, after a cancel or a full cache") {
  shears_engine_options options = small_options();
  options.chunk = 128;
  options.policy = "none";
  for (const bool cancelled : {true, false}) {
    const Input input(TinyModel(), options);
    succeeds(shears_begin_turn, input.first, SHEARS_SYSTEM);
    feed(input.first, "Be kind");
    succeeds(shears_begin_turn, input.first, SHEARS_USER);
    feed(input.first, prose(300));
    if (cancelled) shears_cancel(input.first);
    const float* logits = nullptr;
    CHECK(shears_logits(input.first, &logits, nullptr) ==
          (cancelled ? SHEARS_CANCELLED : SHEARS_CACHE_FULL));
    succeeds(shears_reset, input.first);
    CHECK(statistics_of(input.first).prompt_tokens == (cancelled ? 0 : 64));
    shears_resume(input.first);
    succeeds(shears_begin_turn, input.first, SHEARS_USER);
    CHECK(input.has_read("<|im_start|>system\nBe kind<|im_end|>\n<|im_start|>user\n"));
  }
}

TEST_CASE_FIXTURE(Input, "a reset returns to the turn in which all was pinned, and to no other") {
  succeeds(shears_begin_turn, first, SHEARS_USER);
  succeeds(shears_pin, first, 0);
  succeeds(shears_reset, first);
  succeeds(shears_begin_turn, first, SHEARS_USER);
  succeeds(shears_pin, first, SHEARS_ALL_FED);
  succeeds(shears_begin_turn, first, SHEARS_ASSISTANT);
  succeeds(shears_reset, first);
  succeeds(shears_begin_turn, first, SHEARS_ASSISTANT);
  CHECK(has_read("<|im_start|>user\n<|im_end|>\n<|im_start|>assistant\n"));
}

}  // namespace
}  // namespace shears
