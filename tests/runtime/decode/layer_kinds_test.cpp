// Recurrent layers, and layers that share keys and values: what they keep, and what they must not.
#include <doctest/doctest.h>

#include "tests/support/against_naive.h"
#include "tests/support/mentions.h"

namespace shears {
namespace {

constexpr const Architecture* kHybrids[] = {&kLfm2, &kQwen35, &kGemma4};

TEST_CASE("their conversations get the same bits alone, together, and in a pool of codes" * kSlow) {
  for (const Architecture* architecture : kHybrids) {
    CAPTURE(std::string(architecture->gguf_name));
    const TinyModel tiny(tiny_family(*architecture));
    EngineOptions options{.cache = {.budget = 80, .pooled = true}, .conversations = 3};
    const TestEngine alone(tiny, options);
    options.threads = 2;
    const TestEngine together(tiny, options);
    Numbers numbers(2);
    for (size_t pass = 0; pass < 40; ++pass) {
      std::array<std::vector<Token>, 3> tokens;
      std::vector<Run> runs;
      for (size_t i = 0; i < tokens.size(); ++i) {
        Sequence& sequence = together.conversation(i);
        tokens[i] = numbers.tokens(
            1 + numbers.below(std::min(1 + 15 * i, together->max_tokens(sequence))), kVocabulary);
        runs.push_back({&sequence, tokens[i], static_cast<Logits>(numbers.below(3))});
      }
      REQUIRE(together->forward(runs).ok());
      for (size_t i = 0, row = 0; i < tokens.size(); ++i) {
        const std::vector<float> expected = alone.logits_of(tokens[i], 1, i);
        if (runs[i].logits == Logits::none) continue;
        for (size_t left = runs[i].logits == Logits::all ? tokens[i].size() : 1; left > 0; --left) {
          CHECK(same_bits(together->logits(row++),
                          std::span(expected).last(left * kVocabulary).first(kVocabulary)));
        }
      }
    }
    CHECK(together.conversation(2).cache().heads().back().coarse.live_slots() > 0);
  }
}

TEST_CASE("questions are asked of a copy of the recurrent state, and vote as they should" * kSlow) {
  for (const Architecture* architecture : kHybrids) {
    CAPTURE(std::string(architecture->gguf_name));
    TinyOptions family = tiny_family(*architecture);
    family.shape.trained_context = 128;
    EngineOptions options = exact_cache("scissorhands", 48);
    options.question_tokens = 7;
    const TestEngine engine(TinyModel(family), options);
    PlainQuestions plain{{Numbers(5).tokens(4, kVocabulary), Numbers(6).tokens(3, kVocabulary)}};
    for (const std::vector<Token>& question : plain.questions) {
      REQUIRE(engine.conversation().questions().add(question).ok());
    }
    const std::vector<Token> tokens = Numbers(3).tokens(120, kVocabulary);
    for (size_t at = 48; at < tokens.size(); at += kStep) plain.positions.insert(at);
    const std::vector<PlainHead> heads = plain_heads(family.shape, options.cache);
    CHECK(relative_error(engine.logits_of(tokens, 37),
                         naive_logits(engine.model(), tokens, heads, plain)) < kRounding);
  }
}

TEST_CASE("a copy and a reset each give what a fresh reading does") {
  for (const Architecture* architecture : kHybrids) {
    CAPTURE(std::string(architecture->gguf_name));
    const TestEngine engine(TinyModel(tiny_family(*architecture)),
                            {.cache = {.budget = 48, .max_pinned = 9}, .conversations = 2});
    const std::vector<Token> rest = Numbers(2).tokens(70, kVocabulary);
    REQUIRE(engine.conversation().cache().pin(9).ok());
    REQUIRE(engine->feed(engine.conversation(), Numbers(1).tokens(9, kVocabulary)).ok());
    REQUIRE(engine->feed(engine.conversation(1), rest).ok());
    engine.conversation(1).copy_from(engine.conversation());
    const std::vector<float> first = engine.logits_of(rest);
    CHECK(same_bits(engine.logits_of(rest, 16, 1), first));
    REQUIRE(engine->reset_to_pinned(engine.conversation()).ok());
    CHECK(same_bits(engine.logits_of(rest), first));
  }
}

TEST_CASE("recurrent state is in the plan, apart from a cache that only attention layers have") {
  const TinyOptions family = tiny_family(kQwen35);
  const std::vector<std::byte> file = TinyModel(family).bytes();
  const Plan plan = unwrap(Engine::plan(unwrap(Model::view(file)), {.conversations = 3}));
  // Three inputs of 256 channels, and four heads of 32 by 32.
  CHECK(plan.bytes(Category::recurrent) == 3 * (3 * 256 + 4 * 32 * 32) * sizeof(float));
  CHECK(plan.bytes(Category::kv) == 3 * Budget::split(kTinyShape, {})->bytes());
}

TEST_CASE("heads of 512 channels match beside heads of 256" * kSlow) {
  TinyOptions family = tiny_family(kGemma4);
  family.shape.heads = 2;
  family.shape.kv_heads = 1;
  family.shape.head_size = 512;
  family.shape.window_head_size = 256;
  std::ranges::fill(std::span(*family.shape.rope->divisors).subspan(16), kNoTurn);
  CHECK(error_against_naive(TinyModel(family), exact_cache("scissorhands", 32), 50) < kRounding);
}

TEST_CASE("layers that share keys and values refuse all logits across the end of a step") {
  const std::vector<std::byte> file = TinyModel(tiny_family(kGemma4)).bytes();
  const Model model = unwrap(Model::view(file));
  const EngineOptions options{.conversations = 2};
  const Block block = unwrap(Block::take(unwrap(Engine::plan(model, options)).block_bytes));
  const Engine::Handle engine = unwrap(Engine::create(model, options, block.bytes()));
  const std::vector<Token> tokens = Numbers(1).tokens(2 * kStep - 1, kVocabulary);
  REQUIRE(engine->feed(engine->sequences()[0], tokens).ok());
  const Run run{engine->sequences().data(), std::span(tokens).first(2), Logits::all};
  check_mentions(engine->forward({&run, 1}).message(), "must not cross an eviction step");
}

}  // namespace
}  // namespace shears
