// The engine's logits against those of the naive decoder.
#include <doctest/doctest.h>

#include "runtime/decode/onednn.h"
#include "tests/support/against_naive.h"
#include "tests/support/tiny_model.h"

namespace shears {
namespace {

TinyModel tiny_with(size_t heads, size_t kv_heads, size_t head_size, size_t trained_context = 256) {
  Shape shape = kTinyShape;
  shape.heads = heads;
  shape.kv_heads = kv_heads;
  shape.head_size = head_size;
  shape.trained_context = trained_context;
  return TinyModel({.shape = shape});
}

TEST_CASE("with nothing evicted, each weight type matches, tied or not, repacked or not" * kSlow) {
  for (size_t i = 0; i < kWeightTypes; ++i) {
    const auto type = static_cast<WeightType>(i);
    for (const bool usual : {true, false}) {
      INFO(std::string(format_of(type).name), ", tied and repacked: ", usual);
      const TinyModel tiny({.shape = tiny_shape_for(type), .type = type, .tied = usual});
      EngineOptions options = exact_cache("none", 48);
      options.repack = usual;
      // Activations are rounded to 8 bits for quantized weights, and a few round the other way.
      const double tolerance = is_quantized(type) ? 0.05 : kRounding;
      CHECK(error_against_naive(tiny, options, 48) < tolerance);
    }
  }
}

TEST_CASE("one model may mix weight types") {
  const TinyModel tiny({.type = WeightType::q4_0,
                        .role_types = {{Role::embedding, WeightType::q8_0},
                                       {Role::key, WeightType::f16},
                                       {Role::up, WeightType::bf16},
                                       {Role::down, WeightType::f32}}});
  CHECK(error_against_naive(tiny, exact_cache("none", 48), 48) < 0.05);
}

TEST_CASE("any group of query heads and any head size match while evicting" * kSlow) {
  for (const auto [heads, kv_heads, size] : {std::array<size_t, 3>{2, 2, 256},
                                             {2, 1, 128},
                                             {3, 1, 64},
                                             {4, 1, 16},
                                             {6, 3, 80},
                                             {7, 1, 32}}) {
    CHECK(error_against_naive(tiny_with(heads, kv_heads, size), exact_cache("scissorhands", 32),
                              70) < kRounding);
  }
}

TEST_CASE("each policy matches while it evicts, past the trained context too" * kSlow) {
  for (const char* policy : {"scissorhands", "paper", "window", "h2o", "keydiff"}) {
    INFO(std::string(policy));
    CHECK(error_against_naive(tiny_with(4, 2, 16, 96), exact_cache(policy, 48), 220) < kRounding);
    CHECK(error_against_naive(tiny_with(4, 2, 16, 64), exact_cache(policy, 64), 150, 19) <
          kRounding);
  }
}

TEST_CASE("heads of different sizes match, with pins that span two blocks") {
  const TinyModel tiny = tiny_with(2, 2, 16, 320);
  const std::vector<std::byte> file = tiny.bytes();
  const MadeProfile made(unwrap(Model::view(file)), made_errors({1, 4, 5, 2}, {320}));
  EngineOptions options = exact_cache("scissorhands", 224);
  options.cache.profile = made.profile;
  options.cache.max_pinned = 131;
  const Budget budget = *Budget::split(unwrap(Model::view(file)).shape(), options.cache);
  REQUIRE(budget.max_slots() > 256);
  REQUIRE(budget.lossless_tokens() < 192);
  CHECK(error_against_naive(tiny, options, 360, 131) < kRounding);
}

TEST_CASE("pins that were asked for stop moving away after 512 positions, and sinks do not" *
          kSlow) {
  const std::vector<Token> tokens = Numbers(1).tokens(600, kTinyShape.vocabulary);
  const EngineOptions options = exact_cache("scissorhands", 48);
  for (const size_t pins : {9, 0}) {
    const TestEngine engine(tiny_with(2, 1, 16, 1024), options);
    REQUIRE(engine.conversation().cache().pin(pins).ok());
    const auto logits = engine.logits_of(tokens, 37);
    for (const size_t pin_reach : {512, 1024}) {
      std::vector<PlainHead> heads = plain_heads(engine.model().shape(), options.cache, pins);
      for (PlainHead& head : heads) head.pin_reach = pin_reach;
      const double error = relative_error(logits, naive_logits(engine.model(), tokens, heads));
      CHECK((error < kRounding) == ((pins > 0) == (pin_reach == 512)));
    }
  }
}

TEST_CASE("the comparison tells one policy from another") {
  const TestEngine engine(TinyModel(), exact_cache("scissorhands", 32));
  const std::vector<Token> tokens = Numbers(1).tokens(100, kTinyShape.vocabulary);
  const std::vector<PlainHead> windows(4, {"window", 32, 4, 256});
  CHECK(relative_error(engine.logits_of(tokens), naive_logits(engine.model(), tokens, windows)) >
        0.05);
}

TEST_CASE("each slot type stays near exact, with an outlier channel in the keys too" * kSlow) {
  for (const float outlier : {1.0F, 100.0F}) {
    TinyModel tiny = tiny_with(2, 1, 64);
    // The queries shrink as the keys grow, in both channels of the pair that RoPE turns together.
    for (size_t i = 0; i < kTinyShape.width * 2; ++i) {
      const size_t channel = 62 + i % 2;
      tiny.tensor(Role::key).at(channel, i / 2) *= outlier;
      for (const size_t head : {0, 1})
        tiny.tensor(Role::query).at(head * 64 + channel, i / 2) /= outlier;
    }
    for (const SlotType type : {SlotType::f16, SlotType::q8}) {
      INFO(std::string(format_of(type).name), ", outlier ", outlier);
      // Eight bits round about 30 times as coarsely as a half does.
      const double tolerance = type == SlotType::f16 ? 0.003 : 0.08;
      EngineOptions options = exact_cache("none", 64);
      options.cache.value_type = type;
      CHECK(error_against_naive(tiny, options, 64) < std::min(tolerance, 0.04));
      options.cache.key_type = type;
      CHECK(error_against_naive(tiny, options, 64) < tolerance);
    }
  }
}

TEST_CASE("each two bits fewer give about four times the error, in keys and in values" * kSlow) {
  const TinyModel tiny = tiny_with(2, 1, 64);
  for (const auto part : {&CacheOptions::key_type, &CacheOptions::value_type}) {
    const auto error = [&](SlotType type) {
      EngineOptions options = exact_cache("none", 64);
      options.cache.*part = type;
      return error_against_naive(tiny, options, 64);
    };
    CHECK(error(SlotType::q6) < 6 * error(SlotType::q8));
    CHECK(error(SlotType::q4) < 6 * error(SlotType::q6));
    CHECK(error(SlotType::q4) > 2 * error(SlotType::q6));
  }
}

TEST_CASE("scores above the largest half give finite logits with every slot type") {
  TinyModel tiny;
  for (const Role role : {Role::query, Role::key}) {
    for (float& weight : tiny.tensor(role).values) weight *= 300;
  }
  for (const SlotType type :
       {SlotType::f32, SlotType::f16, SlotType::q8, SlotType::q6, SlotType::q4}) {
    const TestEngine engine(tiny, {.cache = {.budget = 32, .key_type = type, .value_type = type}});
    CHECK(engine->feed(engine.conversation(), Numbers(1).tokens(80, kTinyShape.vocabulary)).ok());
  }
}

TEST_CASE("oneDNN's products match where it is built in, and it is refused where it is not" *
          kSlow) {
  Shape shape = kTinyShape;
  shape.feed_forward = 352;  // More than one slab.
  shape.head_size = 80;      // Some slabs start within one matrix and end within the next.
  const TinyModel tiny({.shape = shape, .type = WeightType::f16});
  EngineOptions options = exact_cache("none", 96);
  options.onednn = true;
  if (!check_built_with_onednn().ok()) {
    CHECK_THROWS_WITH(TestEngine(tiny, options), "this build leaves out oneDNN");
    return;
  }
  for (const size_t threads : {1, 2, 3}) {
    options.threads = threads;
    CHECK(error_against_naive(tiny, options, 96) < kRounding);
  }
}

}  // namespace
}  // namespace shears
