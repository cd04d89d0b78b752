#include "runtime/decode/engine.h"

#include <doctest/doctest.h>

#include <numeric>

#include "tests/support/against_naive.h"
#include "tests/support/numbers.h"
#include "tests/support/test_engine.h"

namespace shears {
namespace {

TEST_CASE("a block of the planned size serves, and a smaller or misaligned one is refused") {
  const std::vector<std::byte> file = TinyModel().bytes();
  const Model model = std::move(*Model::view(file));
  const Plan plan = *Engine::plan(model, {});
  CHECK(std::reduce(plan.categories.begin(), plan.categories.end()) == plan.block_bytes);

  const Block block = std::move(*Block::take(plan.block_bytes + Arena::kAlignment));
  const auto create = [&](size_t offset, uint64_t size) {
    return Engine::create(model, {}, block.bytes().subspan(offset, to_size(size))).status().code();
  };
  std::ranges::fill(block.bytes(), std::byte{0x5a});
  CHECK(create(0, plan.block_bytes) == Code::ok);
  CHECK(block.bytes()[to_size(plan.block_bytes)] == std::byte{0x5a});
  CHECK(create(0, plan.block_bytes - 1) == Code::out_of_memory);
  CHECK(create(4, plan.block_bytes) == Code::bad_argument);
}

TEST_CASE("a quantized slot takes its two vectors, ten bytes and three bits") {
  Shape shape = kTinyShape;
  shape.trained_context = 8192;
  const std::vector<std::byte> file = TinyModel({.shape = shape}).bytes();
  const Model model = std::move(*Model::view(file));
  for (const SlotType type : {SlotType::q8, SlotType::q6, SlotType::q4}) {
    const auto kv_bytes = [&](size_t budget) {
      return Engine::plan(model,
                          {.cache = {.budget = budget, .key_type = type, .value_type = type}})
          ->bytes(Category::kv);
    };
    const size_t slots = 1024 * shape.layers * shape.kv_heads;
    const size_t bits = 2 * shape.head_size * format_of(type).bits + 10 * 8 + 3;
    CHECK(kv_bytes(2048) - kv_bytes(1024) == slots * bits / 8);
  }
}

TEST_CASE("options outside the limits are refused") {
  const std::vector<std::byte> file = TinyModel().bytes();
  const Model model = std::move(*Model::view(file));
  for (const EngineOptions& options : {EngineOptions{.conversations = 0},
                                       {.threads = 0},
                                       {.threads = 100'000},
                                       {.chunk = 0},
                                       {.chunk = SIZE_MAX},
                                       {.question_tokens = SIZE_MAX},
                                       {.kernels = nullptr},
                                       {.cache = {.budget = SIZE_MAX}},
                                       {.cache = {.policy = nullptr}}}) {
    CHECK(Engine::plan(model, options).status().code() == Code::bad_argument);
  }
}

TEST_CASE("a call with bad arguments changes nothing") {
  const EngineOptions options{
      .cache = {.budget = 32, .policy = find_policy("none")}, .conversations = 2, .chunk = 8};
  const TestEngine engine(TinyModel(), options);
  const TestEngine other(TinyModel(), options);
  Sequence& conversation = engine.conversation();
  CHECK(engine->sample(conversation).status().code() == Code::bad_argument);

  const std::vector<Token> good = Numbers(1).tokens(33, kVocabulary);
  const std::span<const Token> three = std::span(good).first(3);
  REQUIRE(engine->feed(conversation, three).ok());
  for (const Token bad : {Token{-1}, Token{kVocabulary}}) {
    std::vector<Token> tokens(20, 5);
    tokens.back() = bad;
    CHECK(engine->feed(conversation, tokens).code() == Code::bad_argument);
  }
  CHECK(engine->feed(conversation, {}).code() == Code::bad_argument);
  CHECK(engine->feed(conversation, std::span(good).first(30)).code() == Code::cache_full);
  CHECK(engine->feed(other.conversation(), three).code() == Code::bad_argument);
  for (const std::vector<Run>& runs : {std::vector<Run>{},
                                       {{&conversation, three}, {&conversation, three}},
                                       {{&conversation, three}, {nullptr, three}},
                                       {{&conversation, std::span(good).first(9)}}}) {
    CHECK(engine->forward(runs).code() == Code::bad_argument);
  }

  REQUIRE(engine->feed(conversation, std::span(good).subspan(3, 29)).ok());
  REQUIRE(other->feed(other.conversation(), std::span(good).first(32)).ok());
  CHECK(same_bits(conversation.logits(), other.conversation().logits()));
  CHECK(conversation.cache().room() == 0);
}

// Whether every head has those tokens in its first slots.
bool holds_first(Cache& cache, size_t tokens) {
  for (const Head& head : cache.heads()) {
    for (size_t slot = 0; slot < tokens; ++slot) {
      if (!head.precise.is_live(slot) || head.precise.age(slot, slot) != 0) return false;
    }
  }
  return true;
}

TEST_CASE("pinned tokens stay in every head through many turns, and late or large pins fail") {
  const TestEngine engine(TinyModel(), {.cache = {.budget = 128}});
  Cache& cache = engine.conversation().cache();
  CHECK(cache.pin(103).code() == Code::cannot_pin);
  REQUIRE(cache.pin(40).ok());
  Numbers numbers(2);
  for (int turn = 0; turn < 50; ++turn) {
    REQUIRE(engine->feed(engine.conversation(), numbers.tokens(1 + numbers.below(40), kVocabulary))
                .ok());
  }
  CHECK(cache.pin(41).code() == Code::cannot_pin);
  CHECK(cache.pinned() == 40);
  CHECK(cache.evicted() == divide_up<uint64_t>(cache.position() - 128, kStep) * kStep);

  CHECK(holds_first(cache, 40));
}

TEST_CASE("400 pinned tokens stay in every head of the default cache through 50 turns" * kSlow) {
  Shape shape = kTinyShape;
  shape.trained_context = 2048;
  const TestEngine engine(TinyModel({.shape = shape}), {});
  Cache& cache = engine.conversation().cache();
  REQUIRE(cache.pin(400).ok());
  Numbers numbers(2);
  for (int turn = 0; turn < 50; ++turn) {
    REQUIRE(engine->feed(engine.conversation(), numbers.tokens(27, kVocabulary)).ok());
  }
  CHECK(cache.evicted() > 300);
  CHECK(holds_first(cache, 400));
}

TEST_CASE("logits across positions 2^16, 2^24, 2^31 and 2^32 are those near the start") {
  const std::vector<Token> tokens = Numbers(3).tokens(200, kVocabulary);
  const auto logits_from = [&](uint64_t start) {
    const TestEngine engine(
        TinyModel(),
        {.cache = {.budget = 48, .key_type = SlotType::f32, .value_type = SlotType::f32}});
    // The pins, and then a gap with nothing in the cache.
    REQUIRE(engine.conversation().cache().pin(16).ok());
    REQUIRE(engine->feed(engine.conversation(), std::span(tokens).first(16)).ok());
    // In two halves, each of which fits a size_t.
    for (int half = 0; half < 2; ++half)
      engine.conversation().cache().advance(to_size((start - 16) / 2));
    return engine.logits_of(tokens);
  };
  const std::vector<float> expected = logits_from(256);
  for (const int power : {16, 24, 31, 32}) {
    CHECK(relative_error(logits_from((uint64_t{1} << power) - 96), expected) < 1e-4);
  }
}

TEST_CASE("one weight that is not finite is an error, wherever it is, and eviction survives it") {
  size_t turn = 0;
  for (const Role role : {Role::attention_norm, Role::query, Role::key, Role::value,
                          Role::attention_output, Role::gate, Role::up, Role::down, Role::output}) {
    for (const WeightType type : {WeightType::f32, WeightType::q8_0}) {
      for (const float bad : {NAN, INFINITY}) {
        INFO("role ", static_cast<int>(role), ", ", std::string(format_of(type).name), ", ", bad);
        TinyModel tiny({.type = type, .tied = false});
        tiny.tensor(role).values[17] = bad;
        const Policy& policy = policies()[turn++ % (policies().size() - 1)];
        const auto slots = static_cast<SlotType>(turn / 2 % kSlotTypes);
        const TestEngine engine(
            tiny,
            {.cache = {.budget = 32, .policy = &policy, .key_type = slots, .value_type = slots},
             .question_tokens = 3});
        REQUIRE(engine.conversation().questions().add(Numbers(5).tokens(3, kVocabulary)).ok());
        const Status status =
            engine->feed(engine.conversation(), Numbers(4).tokens(70, kVocabulary));
        CHECK(status.code() == Code::not_finite);
        CHECK_FALSE(engine->sample(engine.conversation()).ok());
      }
    }
  }
}

}  // namespace
}  // namespace shears
