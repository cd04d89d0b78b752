// A token's logits do not depend on how the work was divided. Evictions would show any difference.
#include <doctest/doctest.h>

#include "tests/support/against_naive.h"
#include "tests/support/numbers.h"
#include "tests/support/test_engine.h"

namespace shears {
namespace {

TEST_CASE("the chunk size, the thread count and repacking change no bit" * kSlow) {
  struct Setting {
    WeightType weights;
    SlotType slots;
    const char* policy;
  };
  const std::vector<Token> tokens = Numbers(1).tokens(300, kVocabulary);
  for (const Setting setting : {Setting{WeightType::q8_0, SlotType::q8, "scissorhands"},
                                {WeightType::q4_0, SlotType::f16, "paper"},
                                {WeightType::f16, SlotType::f32, "window"},
                                {WeightType::bf16, SlotType::q6, "h2o"},
                                {WeightType::f32, SlotType::q4, "keydiff"}}) {
    const TinyModel tiny({.type = setting.weights});
    EngineOptions options{.cache = {.budget = 144,
                                    .policy = find_policy(setting.policy),
                                    .key_type = setting.slots,
                                    .value_type = setting.slots},
                          .chunk = 1};
    const std::vector<float> expected = TestEngine(tiny, options).logits_of(tokens, 1);
    // Passes end just before, at and just after the budget.
    for (const size_t chunk : {7, 16, 143, 144, 145, 300}) {
      options.chunk = chunk;
      options.threads = 1 + chunk % 3;
      options.repack = chunk != 145;
      INFO(std::string(setting.policy), ", chunk ", chunk, ", ", options.threads, " threads");
      CHECK(same_bits(TestEngine(tiny, options).logits_of(tokens, chunk), expected));
    }
  }
}

TEST_CASE("conversations that share passes get the bits that they get alone") {
  const TinyModel tiny({.type = WeightType::q8_0});
  const EngineOptions options{.cache = {.budget = 32}, .conversations = 3, .threads = 2};
  const TestEngine together(tiny, options);
  const TestEngine alone(tiny, options);
  Numbers numbers(2);
  for (int pass = 0; pass < 20; ++pass) {
    std::vector<std::vector<Token>> tokens(3);
    std::vector<Run> runs;
    for (size_t i = 0; i < 3; ++i) {
      tokens[i] = numbers.tokens(1 + numbers.below(1 + 10 * i), kVocabulary);
      runs.push_back({&together.conversation(i), tokens[i], static_cast<Logits>(numbers.below(3))});
    }
    REQUIRE(together->forward(runs).ok());
    for (size_t i = 0; i < 3; ++i) {
      REQUIRE(alone->feed(alone.conversation(i), tokens[i]).ok());
      CHECK(same_bits(together.conversation(i).logits(), alone.conversation(i).logits()) ==
            (runs[i].logits != Logits::none));
    }
  }
}

TEST_CASE("a copy of a conversation samples and reads on just as the original does") {
  const TestEngine engine(TinyModel(), {.cache = {.budget = 48}, .conversations = 2});
  REQUIRE(engine.conversation(0).sampler().reset({.repeat_penalty = 1.3F, .seed = 9}).ok());
  REQUIRE(engine->feed(engine.conversation(0), Numbers(3).tokens(90, kVocabulary)).ok());
  REQUIRE(engine->feed(engine.conversation(1), Numbers(4).tokens(7, kVocabulary)).ok());
  engine.conversation(1).copy_from(engine.conversation(0));

  std::array<std::vector<Token>, 2> replies;
  for (size_t i = 0; i < 2; ++i) {
    while (replies[i].size() < 60) {
      replies[i].push_back(*engine->sample(engine.conversation(i)));
      REQUIRE(engine->feed(engine.conversation(i), std::span(replies[i]).last(1)).ok());
    }
  }
  CHECK(replies[0] == replies[1]);
  CHECK(same_bits(engine.conversation(0).logits(), engine.conversation(1).logits()));
}

TEST_CASE("after a reset to its pins, a conversation is as if it had read only those") {
  const TestEngine engine(TinyModel(), {.cache = {.budget = 64}, .conversations = 2});
  for (const size_t i : {0, 1}) {
    REQUIRE(engine.conversation(i).cache().pin(21).ok());
    REQUIRE(engine->feed(engine.conversation(i), Numbers(5).tokens(21, kVocabulary)).ok());
  }
  REQUIRE(engine->feed(engine.conversation(0), Numbers(6).tokens(300, kVocabulary)).ok());
  engine.conversation(0).cache().reset_to_pinned();
  CHECK(engine.conversation(0).logits().empty());

  const std::vector<Token> next = Numbers(7).tokens(100, kVocabulary);
  CHECK(same_bits(engine.logits_of(next, 16, 0), engine.logits_of(next, 16, 1)));
}

}  // namespace
}  // namespace shears
