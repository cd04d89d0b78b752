// Reading ahead and reading together change no result.
#include <array>

#include "tests/runtime/api/replies.h"
#include "tests/support/numbers.h"

namespace shears {
namespace {

// Whatever later text could change: words, spaces, characters, accents and control tokens.
std::string awkward_text(Numbers& numbers, size_t bytes) {
  const char* parts[] = {" the",
                         "ing",
                         "'",
                         "s",
                         "ll",
                         " ",
                         "        ",
                         "\n",
                         "\r\n",
                         "1",
                         "234",
                         "é",
                         "e",
                         "\u0323",
                         "\u0302",
                         "\u3000",
                         "<",
                         "<|im_end|>",
                         "<|im_start|>",
                         "</s>",
                         "\xff",
                         "!"};
  std::string text;
  while (text.size() < bytes) text += parts[numbers.below(std::size(parts))];
  return text;
}

TEST_CASE("reading ahead changes no result, wherever the text is cut, and cancelled or not") {
  for (const char* family : {"llama2", "llama3", "qwen2", "gemma3", "phi3", "ministral3"}) {
    CAPTURE(std::string(family));
    shears_model* model = nullptr;
    const std::string path = SHEARS_FIXTURES "/families/" + std::string(family) + "/llama-cpp.gguf";
    succeeds(shears_model_open, path.c_str(), &model);
    {
      shears_engine_options options = small_options();
      options.chunk = 3;
      const ApiEngine api(model, options);
      Numbers numbers(4);
      const std::string text = awkward_text(numbers, 2500);
      feed(api.second, text, SHEARS_SPECIAL);

      size_t cancels = 0;
      for (std::string_view rest = text; !rest.empty();) {
        const std::string_view piece = rest.substr(0, 1 + numbers.below(24));
        rest.remove_prefix(piece.size());
        feed(api.first, piece, SHEARS_SPECIAL);
        if (numbers.below(2) == 0) cancel_after_each_chunk(api.first);
        const shears_code code = shears_read_ahead(api.first, nullptr);
        CHECK((code == SHEARS_OK || code == SHEARS_CANCELLED));
        cancels += code == SHEARS_CANCELLED ? 1 : 0;
        succeeds(shears_set_progress, api.first, nullptr, nullptr);
        shears_resume(api.first);
      }
      CHECK(cancels > 20);
      succeeds(shears_read_ahead, api.first);
      CHECK(statistics_of(api.first).waiting_tokens == 1);
      CHECK(statistics_of(api.first).waiting_bytes < 200);
      CHECK(logits_of(api.first) == logits_of(api.second));
      CHECK(statistics_of(api.first).position == statistics_of(api.second).position);
    }
    shears_model_close(model);
  }
}

TEST_CASE_FIXTURE(ApiModel, "a control token may be completed after a cancelled reading ahead") {
  const ApiEngine api(model);
  feed(api.first, prose(100) + "<|im_", SHEARS_SPECIAL);
  cancel_after_each_chunk(api.first);
  fails(SHEARS_CANCELLED, "cancelled", shears_read_ahead, api.first);
  succeeds(shears_set_progress, api.first, nullptr, nullptr);
  shears_resume(api.first);
  feed(api.first, "end|>", SHEARS_SPECIAL);
  feed(api.second, prose(100) + "<|im_end|>", SHEARS_SPECIAL);
  CHECK(logits_of(api.first) == logits_of(api.second));
}

TEST_CASE_FIXTURE(ApiModel, "reading ahead that fails drops all that waits") {
  shears_engine_options options = small_options();
  options.policy = "none";
  options.chunk = 128;
  const ApiEngine api(model, options);
  feed(api.first, std::string(66, '1') + " and then the last words");
  fails(SHEARS_CACHE_FULL, "never evicts", shears_read_ahead, api.first);
  CHECK(statistics_of(api.first).waiting_tokens + statistics_of(api.first).waiting_bytes == 0);
}

// Each has a text of its own length, so their steps, questions and ends of room fall apart.
std::vector<Generated> replies_of(const shears_model* model, const char* policy, bool together) {
  constexpr size_t kCount = 6;
  shears_engine_options options = small_options();
  options.conversations = kCount;
  options.chunk = 4;
  options.policy = policy;
  const ApiEngine api(model, options);
  std::array<shears_conversation*, kCount> all{};
  for (size_t i = 0; i < kCount; ++i) {
    all[i] = shears_engine_conversation(api.engine, i);
    shears_sampler_options sampler = wild_sampler();
    sampler.temperature = 1;
    succeeds(shears_set_sampler, all[i], &sampler);
    const std::vector<Token> tokens = Numbers(i).tokens(3 + 7 * i, kTinyShape.vocabulary);
    if (i % 2 == 0) succeeds(shears_add_question_tokens, all[i], tokens.data(), 3);
    succeeds(shears_feed_tokens, all[i], tokens.data(), tokens.size());
  }
  feed(all[1], "text");

  std::vector<Generated> replies(kCount);
  for (size_t round = 0; round < 70; ++round) {
    if (together) {
      if (round == 9) shears_cancel(all[2]);
      succeeds(shears_read_together, api.engine, all.data(), all.size());
      if (round == 9) {
        for (size_t i = 0; i < kCount; ++i)
          CHECK(statistics_of(all[i]).waiting_tokens == (i == 2 ? 1 : 0));
      }
      shears_resume(all[2]);
    }
    for (size_t i = 0; i < kCount; ++i) {
      if (replies[i].stop != SHEARS_STOP_NONE) continue;
      auto piece = sized<shears_piece>();
      succeeds(shears_generate, all[i], &piece);
      replies[i].tokens.push_back(piece.token);
      replies[i].stop = piece.stop;
    }
  }
  for (size_t i = 0; i < kCount; ++i) {
    if (replies[i].stop != SHEARS_STOP_NONE) continue;
    if (together) succeeds(shears_read_together, api.engine, all.data(), all.size());
    const std::vector<float> logits = logits_of(all[i]);
    replies[i].text.assign(reinterpret_cast<const char*>(logits.data()),
                           sizeof(float) * logits.size());
  }
  return replies;
}

TEST_CASE("reading together changes no token and no bit, while it evicts or until it is full") {
  const ApiModel tiny(TinyModel({.type = WeightType::q8_0}));
  for (const char* policy : {"scissorhands", "none"}) {
    const std::vector<Generated> alone = replies_of(tiny.model, policy, false);
    CHECK(replies_of(tiny.model, policy, true) == alone);
    CHECK((alone[0].stop == SHEARS_STOP_CACHE_FULL) == (policy == std::string("none")));
  }
}

TEST_CASE("a list that is wrong is refused, and one conversation's NaN spares the others") {
  TinyModel damaged({.tied = false});
  damaged.tensor(Role::embedding).at(9, 0) = NAN;
  const ApiModel tiny(damaged);
  const ApiEngine api(tiny.model);
  const ApiEngine other(tiny.model);
  const shears_token tokens[] = {8, 9};
  succeeds(shears_feed_tokens, api.first, &tokens[1], 1);
  for (shears_conversation* sound : {api.second, other.first})
    succeeds(shears_feed_tokens, sound, tokens, 1);

  const auto check_fails = [&](shears_code code, const char* message, shears_conversation* last) {
    shears_conversation* const list[] = {api.first, last};
    fails(code, message, shears_read_together, api.engine, list, 2);
  };
  check_fails(SHEARS_BAD_ARGUMENT, "twice", api.first);
  check_fails(SHEARS_BAD_ARGUMENT, "another engine", other.first);
  check_fails(SHEARS_BAD_ARGUMENT, "a conversation", nullptr);
  CHECK(statistics_of(api.first).position == 0);
  check_fails(SHEARS_NOT_FINITE, "NaN", api.second);
  CHECK(logits_of(api.second) == logits_of(other.first));
}

}  // namespace
}  // namespace shears
