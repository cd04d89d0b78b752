// Questions in passing.
#include <doctest/doctest.h>

#include "tests/support/against_naive.h"
#include "tests/support/numbers.h"
#include "tests/support/test_engine.h"

namespace shears {
namespace {

EngineOptions asking(size_t budget, SlotType type = SlotType::f32) {
  return {.cache = {.budget = budget, .key_type = type, .value_type = type}, .question_tokens = 40};
}

std::vector<float> logits_after(const EngineOptions& options,
                                const std::vector<std::vector<Token>>& questions,
                                std::span<const Token> text) {
  const TestEngine engine(TinyModel(), options);
  for (const std::vector<Token>& question : questions) {
    REQUIRE(engine.conversation().questions().add(question).ok());
  }
  return engine.logits_of(text, options.chunk);
}

TEST_CASE("votes and far keys match the naive decoder, past the trained context too" * kSlow) {
  struct Setting {
    size_t budget;
    std::vector<size_t> lengths;
    size_t interval;
  };
  const std::vector<std::byte> file = TinyModel().bytes();
  for (const Setting& setting : {Setting{48, {4}, 16}, {64, {19, 3}, 80}, {160, {5}, 48}}) {
    INFO("budget ", setting.budget);
    Numbers numbers(setting.budget);
    PlainQuestions plain;
    for (const size_t length : setting.lengths)
      plain.questions.push_back(numbers.tokens(length, kVocabulary));
    for (size_t at = setting.interval; at < 400; at += setting.interval) {
      if (at + setting.interval > setting.budget) plain.positions.insert(at);
    }
    const std::vector<Token> text = numbers.tokens(400, kVocabulary);
    const std::vector<PlainHead> heads(4, {"scissorhands", setting.budget, 4, 256});
    const std::vector<double> expected = naive_logits(*Model::view(file), text, heads, plain);
    CHECK(relative_error(logits_after(asking(setting.budget), plain.questions, text), expected) <
          2e-4);
    CHECK(relative_error(logits_after(asking(setting.budget), {}, text), expected) > 0.05);
  }
}

TEST_CASE("with questions too, the chunk size and the thread count change no bit" * kSlow) {
  Numbers numbers(1);
  const std::vector<std::vector<Token>> questions = {numbers.tokens(18, kVocabulary),
                                                     numbers.tokens(7, kVocabulary)};
  const std::vector<Token> text = numbers.tokens(420, kVocabulary);
  EngineOptions options = asking(144, SlotType::q6);
  const std::vector<float> expected = logits_after(options, questions, text);
  for (const size_t chunk : {1, 7, 80}) {
    options.chunk = chunk;
    options.threads = 1 + chunk % 3;
    CHECK(same_bits(logits_after(options, questions, text), expected));
  }
}

TEST_CASE("a question leaves no trace but votes, and none under a policy that takes none") {
  Numbers numbers(2);
  const std::vector<std::vector<Token>> questions = {numbers.tokens(4, kVocabulary)};
  EngineOptions options = asking(160, SlotType::q8);
  const std::vector<Token> short_text = numbers.tokens(160, kVocabulary);
  CHECK(same_bits(logits_after(options, questions, short_text),
                  logits_after(options, {}, short_text)));
  options.cache.policy = find_policy("h2o");
  const std::vector<Token> text = numbers.tokens(240, kVocabulary);
  CHECK(same_bits(logits_after(options, questions, text), logits_after(options, {}, text)));
}

TEST_CASE("a copy goes on asking as the original does") {
  EngineOptions options = asking(48);
  options.conversations = 2;
  const TestEngine engine(TinyModel(), options);
  Numbers numbers(3);
  REQUIRE(engine.conversation().questions().add(numbers.tokens(5, kVocabulary)).ok());
  REQUIRE(engine->feed(engine.conversation(), numbers.tokens(300, kVocabulary)).ok());
  engine.conversation(1).copy_from(engine.conversation());
  const std::vector<Token> more = numbers.tokens(100, kVocabulary);
  CHECK(same_bits(engine.logits_of(more, 16, 0), engine.logits_of(more, 16, 1)));
}

TEST_CASE("bad questions, and a run that would pass an asking, are refused") {
  const TestEngine engine(TinyModel(), asking(64));
  Questions& questions = engine.conversation().questions();
  for (const std::vector<Token>& bad :
       {std::vector<Token>(), std::vector<Token>(41), {-1}, {kVocabulary}}) {
    CHECK(questions.add(bad).code() == Code::bad_argument);
  }
  for (size_t i = 0; i < limits::kQuestions; ++i) CHECK(questions.add(std::vector<Token>(1)).ok());
  CHECK(questions.add(std::vector<Token>(1)).code() == Code::bad_argument);

  CHECK(engine->max_tokens(engine.conversation()) == 16);
  const std::vector<Token> tokens(17);
  const Run run{&engine.conversation(), tokens};
  CHECK(engine->forward({&run, 1}).code() == Code::bad_argument);
  questions.clear();
  CHECK(engine->forward({&run, 1}).ok());
}

}  // namespace
}  // namespace shears
