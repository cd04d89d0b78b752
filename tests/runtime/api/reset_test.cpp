// Whatever a conversation went through, a reset leaves one that has read only its pins.
#include <cmath>

#include "tests/runtime/api/api_engine.h"
#include "tests/support/numbers.h"

namespace shears {
namespace {

void feed_ids(shears_conversation* conversation, const std::vector<shears_token>& tokens) {
  succeeds(shears_feed_tokens, conversation, tokens.data(), tokens.size());
}

TEST_CASE_FIXTURE(ApiModel, "pinned keys never change, even those that a question voted for") {
  shears_engine_options options = small_options();
  options.budget = 160;
  const ApiEngine api(model, options);
  Numbers numbers(1);
  const std::vector<shears_token> question = numbers.tokens(5, kTinyShape.vocabulary);
  const std::vector<shears_token> pins = numbers.tokens(130, kTinyShape.vocabulary);

  // The question is asked at 96, and so before anything is evicted.
  const std::vector<shears_token> long_question = numbers.tokens(24, kTinyShape.vocabulary);
  succeeds(shears_add_question_tokens, api.first, long_question.data(), long_question.size());
  for (shears_conversation* conversation : {api.first, api.second}) {
    feed_ids(conversation, pins);
    succeeds(shears_end_questions, conversation);
    succeeds(shears_pin, conversation, SHEARS_ALL_FED);
  }
  feed_ids(api.first, numbers.tokens(300, kTinyShape.vocabulary));
  logits_of(api.first);
  succeeds(shears_reset, api.first);

  feed_ids(api.first, question);
  feed_ids(api.second, question);
  CHECK(logits_of(api.first) == logits_of(api.second));
}

TEST_CASE("after NaN, a reset, a clear, or a copy and a reset leave a healthy conversation") {
  static constexpr shears_token kBad = 300;
  TinyModel tiny({.tied = false});
  tiny.tensor(Role::embedding).at(kBad, 3) = NAN;
  const ApiModel damaged(tiny);
  Numbers numbers(2);
  const std::vector<shears_token> pins = numbers.tokens(9, kBad);
  const std::vector<shears_token> good = numbers.tokens(90, kBad);

  size_t turn = 0;
  for (const char* policy : {"scissorhands", "paper", "window", "h2o", "keydiff"}) {
    // NaN comes in the pins' own step, in a later one, and once eviction has begun.
    for (const size_t before : {2, 20, 80}) {
      shears_engine_options options = small_options();
      options.conversations = 3;
      options.policy = policy;
      options.key_type = options.value_type = kSlotFormats[turn++ % kSlotTypes].name;
      INFO(std::string(policy), ", ", std::string(options.key_type), ", after ", before);
      const ApiEngine api(damaged.model, options);
      shears_conversation* copy = shears_engine_conversation(api.engine, 2);
      const auto begin = [&](shears_conversation* conversation) {
        feed_ids(conversation, pins);
        succeeds(shears_pin, conversation, SHEARS_ALL_FED);
      };
      const auto ruin = [&] {
        std::vector<shears_token> tokens = numbers.tokens(before + 30, kBad);
        tokens[before] = kBad;
        feed_ids(api.first, tokens);
        const float* logits = nullptr;
        fails(SHEARS_NOT_FINITE, "NaN", shears_logits, api.first, &logits);
      };
      const auto logits_after_good = [&](shears_conversation* conversation) {
        feed_ids(conversation, good);
        return logits_of(conversation);
      };
      begin(api.second);
      const std::vector<float> expected = logits_after_good(api.second);

      begin(api.first);
      ruin();
      succeeds(shears_copy, copy, api.first);
      for (shears_conversation* conversation : {api.first, copy}) {
        succeeds(shears_reset, conversation);
        CHECK(logits_after_good(conversation) == expected);
      }
      ruin();
      succeeds(shears_clear, api.first);
      begin(api.first);
      CHECK(logits_after_good(api.first) == expected);
    }
  }
}

}  // namespace
}  // namespace shears
