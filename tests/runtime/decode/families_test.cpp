// What each family adds to the forward pass, with and without eviction.
#include <doctest/doctest.h>

#include "tests/support/against_naive.h"
#include "tests/support/mentions.h"

namespace shears {
namespace {

constexpr SlotType kAllSlotTypes[] = {SlotType::f32, SlotType::f16, SlotType::q8, SlotType::q6,
                                      SlotType::q4};

std::vector<Token> some_tokens(size_t count) {
  return Numbers(3).tokens(count, kTinyShape.vocabulary);
}

// Against the same engine with f32 keys.
double error_of_keys(const TinyModel& tiny, SlotType type) {
  EngineOptions options = exact_cache("none", 64);
  const std::vector<float> exact = TestEngine(tiny, options).logits_of(some_tokens(64));
  options.cache.key_type = type;
  return relative_error(TestEngine(tiny, options).logits_of(some_tokens(64)), exact);
}

TEST_CASE("files from llama.cpp's converter give the ids and the logits of transformers") {
  for (const char* family :
       {"llama2", "mistral", "llama3", "smollm3", "qwen2", "qwen3", "gemma3", "gpt2", "qwen3-yarn",
        "ministral3", "granite3", "granite4", "phi3", "phi4-mini", "lfm2", "qwen35", "gemma4"}) {
    check_against_transformers(family, kFamilies / family / "llama-cpp.gguf");
  }
}

TEST_CASE("each family matches while it evicts, and past its trained context if it can" * kSlow) {
  for (TinyOptions family : tiny_families()) {
    family.shape.trained_context = 96;
    const size_t tokens = family.shape.has_learned_positions() ? 96 : 130;
    for (const char* policy : {"scissorhands", "paper", "window"}) {
      INFO(std::string(family.architecture->gguf_name), ", ", std::string(policy));
      CHECK(error_against_naive(TinyModel(family), exact_cache(policy, 48), tokens, 7) < kRounding);
    }
  }
}

TEST_CASE("in each family, late pins stay for ever and seem to stand behind the first" * kSlow) {
  // Before any eviction; over two steps' ends; and, but for learned positions, out of reach.
  const std::vector<PlainPin> pins = {{20, 23}, {77, 97}, {130, 135}};
  const char* policies[] = {"scissorhands", "paper", "window", "h2o"};
  size_t turn = 0;
  for (TinyOptions family : tiny_families()) {
    family.shape.trained_context = family.shape.has_learned_positions() ? 224 : 112;
    const EngineOptions options = exact_cache(policies[turn++ % 4], 96);
    INFO(std::string(family.architecture->gguf_name), ", ",
         std::string(options.cache.policy->name));
    const TestEngine engine(TinyModel(family), options);
    Sequence& conversation = engine.conversation();
    const std::vector<Token> tokens = some_tokens(224);
    const auto up_to = [&](size_t end) {
      return std::span(tokens).first(end).subspan(to_size(conversation.cache().position()));
    };
    REQUIRE(conversation.cache().pin(7).ok());
    for (const PlainPin& pin : pins) {
      REQUIRE(engine->feed(conversation, up_to(pin.first)).ok());
      std::ranges::copy(up_to(pin.end), Engine::room_to_pin(conversation).begin());
      REQUIRE(engine->read_and_pin(conversation, pin.end - pin.first).ok());
    }
    const std::vector<float> logits = engine.logits_of(up_to(tokens.size()));
    const std::vector<double> expected =
        naive_logits(engine.model(), tokens, plain_heads(family.shape, options.cache, 7), {}, pins);
    CHECK(relative_error(logits, std::span(expected).last(logits.size())) < kRounding);
  }
}

TEST_CASE("far keys and votes match under partial RoPE, YaRN and growing queries" * kSlow) {
  for (const Architecture* architecture : {&kPhi3, &kMinistral3}) {
    CAPTURE(std::string(architecture->gguf_name));
    TinyOptions family = tiny_family(*architecture);
    family.shape.trained_context = 128;
    EngineOptions options = exact_cache("scissorhands", 48);
    options.question_tokens = 4;
    const TestEngine engine(TinyModel(family), options);
    PlainQuestions plain{{Numbers(5).tokens(4, kTinyShape.vocabulary)}};
    REQUIRE(engine.conversation().questions().add(plain.questions[0]).ok());
    const std::vector<Token> tokens = some_tokens(170);
    for (size_t at = 48; at < tokens.size(); at += kStep) plain.positions.insert(at);
    CHECK(relative_error(engine.logits_of(tokens, 37),
                         naive_logits(engine.model(), tokens,
                                      plain_heads(family.shape, options.cache), plain)) <
          kRounding);
  }
}

TEST_CASE("each family runs on quantized weights in the file, and on every slot type" * kSlow) {
  for (TinyOptions family : tiny_families()) {
    CAPTURE(std::string(family.architecture->gguf_name));
    for (const SlotType type : kAllSlotTypes) {
      EngineOptions options = exact_cache("none", 48);
      options.cache.key_type = options.cache.value_type = type;
      const double tolerance = type == SlotType::q4 ? 0.8 : type == SlotType::q6 ? 0.3 : 0.08;
      CHECK(error_against_naive(TinyModel(family), options, 33) < tolerance);
    }
    family.type = WeightType::q8_0;
    EngineOptions options = exact_cache("none", 48);
    options.repack = false;
    CHECK(error_against_naive(TinyModel(family), options, 33) < 0.05);
  }
}

TEST_CASE("short and long blocks match side by side, as a published Q4_K_M file has them") {
  Shape shape = kTinyShape;
  shape.feed_forward = kLongBlockColumns;  // Only the rows of `down` can take the K types.
  for (const WeightType down : {WeightType::q4_k, WeightType::q6_k}) {
    CAPTURE(std::string(format_of(down).name));
    const TinyModel tiny({.shape = shape,
                          .type = WeightType::q5_0,
                          .role_types = {{Role::embedding, WeightType::q8_0},
                                         {Role::value, WeightType::q8_0},
                                         {Role::down, down}}});
    CHECK(error_against_naive(tiny, exact_cache("none", 48), 24) < 0.05);
  }
}

TEST_CASE("each family gives the same bits in any chunks, on any threads, beside questions" *
          kSlow) {
  for (const TinyOptions& family : tiny_families()) {
    CAPTURE(std::string(family.architecture->gguf_name));
    const auto logits = [&](size_t chunk, size_t threads) {
      const TestEngine engine(TinyModel(family),
                              {.cache = {.budget = 32}, .threads = threads, .question_tokens = 18});
      REQUIRE(engine.conversation().questions().add(some_tokens(18)).ok());
      return engine.logits_of(some_tokens(256), chunk);
    };
    CHECK(same_bits(logits(1, 1), logits(45, 2)));
  }
}

TEST_CASE("a text just within, at and beyond a sliding window matches, and nothing is evicted") {
  for (const size_t window : {16, 21}) {
    TinyOptions family = tiny_family(kGemma3);
    family.shape.window = window;
    const TinyModel tiny(family);
    for (const size_t tokens : {window - 1, window, window + 1, 2 * window + 1, size_t{64}}) {
      CHECK(error_against_naive(tiny, exact_cache("scissorhands", 64), tokens) < kRounding);
    }
    const TestEngine engine(tiny, exact_cache("scissorhands", 128));
    engine.logits_of(some_tokens(128));
    CHECK(engine.conversation().cache().heads().front().slots() ==
          round_up_to_tile(window) + kStep);
    CHECK(engine.conversation().cache().heads().back().slots() == 128);
    CHECK(engine.conversation().cache().evicted() == 0);
  }
}

TEST_CASE("a model with a window in every layer needs no policy, and says what it has lost") {
  const TestEngine engine(TinyModel(tiny_family(kLlama)), exact_cache("none", 64));
  REQUIRE(engine->feed(engine.conversation(), some_tokens(100)).ok());
  CHECK(engine.conversation().cache().evicted() == 100 - *engine.model().shape().window);
}

TEST_CASE("a reset brings back the pinned tokens that have left a window") {
  const TestEngine engine(TinyModel(tiny_family(kGemma3)),
                          {.cache = {.budget = 48, .max_pinned = 9}});
  const std::vector<Token> tokens = some_tokens(100);
  const auto rest = std::span(tokens).subspan(9);
  REQUIRE(engine.conversation().cache().pin(9).ok());
  engine.logits_of(std::span(tokens).first(9));
  const std::vector<float> first = engine.logits_of(rest);
  REQUIRE(engine->reset_to_pinned(engine.conversation()).ok());
  CHECK(engine.conversation().cache().position() == 9);
  CHECK(same_bits(engine.logits_of(rest), first));
}

TEST_CASE("learned positions end with their table, under any budget, and say so") {
  for (const Architecture* architecture : {&kGpt2, &kOpt}) {
    const TestEngine engine(TinyModel(tiny_family(*architecture)), {.cache = {.budget = 32}});
    Sequence& conversation = engine.conversation();
    REQUIRE(engine->feed(conversation, some_tokens(255)).ok());
    CHECK(conversation.cache().room() == 1);
    const Status status = engine->feed(conversation, some_tokens(2));
    CHECK(status.code() == Code::end_of_positions);
    check_mentions(status.message(), "learned only 256 positions");
    CHECK(engine->feed(conversation, some_tokens(1)).ok());
  }
}

TEST_CASE("a key channel of 100 times the others costs no slot type much" * kSlow) {
  // Each case scales a pair of channels in the keys, and in the queries by `query_factor`.
  const auto check_outlier = [](const Architecture& family, Role keys, Role queries, bool is_bias,
                                float query_factor) {
    CAPTURE(std::string(family.gguf_name));
    TinyOptions options = tiny_family(family);
    options.shape.head_size = 64;
    const TinyModel usual(options);
    TinyModel tiny = usual;
    for (const auto& [role, factor] : {std::pair(keys, 100.0F), {queries, query_factor}}) {
      TinyTensor& tensor = tiny.tensor(role, 0, is_bias);
      const size_t run = tensor.rows == 1 ? 1 : tensor.columns;
      for (size_t i = 0; i < tensor.values.size(); ++i) {
        if (i / run % 32 == 31) tensor.values[i] = (is_bias ? 1 : tensor.values[i]) * factor;
      }
    }
    for (const SlotType type : {SlotType::q8, SlotType::q6, SlotType::q4}) {
      CHECK(error_of_keys(tiny, type) < 2 * error_of_keys(usual, type));
    }
  };
  check_outlier(kQwen2, Role::key, Role::query, false, 0.01F);
  check_outlier(kQwen2, Role::key, Role::query, true, 30);
  check_outlier(kQwen3, Role::key_norm, Role::query_norm, false, 0.01F);
}

TEST_CASE("an outlying key channel is balanced, whether partial RoPE rotates it or not" * kSlow) {
  const TinyModel usual(tiny_family(kPhi3));
  for (const std::array<size_t, 2> pair : {std::array<size_t, 2>{1, 7}, {12, 13}}) {
    TinyModel tiny = usual;
    TinyTensor& fused = tiny.tensor(Role::query_key_value);
    for (size_t head = 0; head < kTinyShape.heads + kTinyShape.kv_heads; ++head) {
      for (size_t i = 0; i < 2 * fused.columns; ++i) {
        fused.at(head * kTinyShape.head_size + pair[i % 2], i / 2) *=
            head < kTinyShape.heads ? 0.01F : 100.0F;
      }
    }
    CHECK(error_against_naive(tiny, exact_cache("none", 32), 32) < kRounding);
    CHECK(error_of_keys(tiny, SlotType::q8) < 2 * error_of_keys(usual, SlotType::q8));
  }
}

}  // namespace
}  // namespace shears
