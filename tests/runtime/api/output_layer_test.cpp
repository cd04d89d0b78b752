// A draw computes only some logits, and gives the token that all would.
#include <cmath>

#include "runtime/text/token_filter.h"
#include "tests/runtime/api/api_engine.h"
#include "tests/support/automaton_texts.h"
#include "tests/support/numbers.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test_engine.h"

namespace shears {
namespace {

std::string any_of_bytes(char low, char high) {
  return automaton_of(
      {{automaton_format::Operation::expect, static_cast<uint16_t>(high << 8 | low), 0}});
}

// The first leaves its weights in the file, where they have no planes, and computes every logit.
class WholeAndScreened {
 public:
  explicit WholeAndScreened(const TinyModel& tiny)
      : model_(tiny),
        whole_(model_.model, with(SHEARS_NO_REPACK)),
        screened_(model_.model, with(SHEARS_DRAFT)) {
    for (const ApiEngine* engine : {&whole_, &screened_}) feed(engine->first, prose(40));
  }

  void run(int replies) {
    for (int reply = 0; reply < replies; ++reply) {
      choose_sampling();
      for (int token = 0; token < 5; ++token) check_token();
    }
    check_drafted_rows();
    const TempFolder folder;
    for (const ApiEngine* engine : {&whole_, &screened_}) {
      feed(engine->first, "\n");
      Token token = 0;
      succeeds(shears_sample, engine->first, &token);
      const std::string path = folder / (engine == &whole_ ? "whole" : "screened");
      succeeds(shears_save_state, engine->first, path.c_str(), nullptr, size_t{0});
    }
    CHECK((read_file(folder / "whole") == read_file(folder / "screened")));
  }

 private:
  static shears_engine_options with(size_t flag) {
    shears_engine_options options = small_options();
    options.flags = flag;
    options.threads = std::min<size_t>(2, max_threads());
    options.history_tokens = 512;
    return options;
  }
  template <class T>
  T one_of(std::initializer_list<T> all) {
    return all.begin()[numbers_.below(all.size())];
  }

  void choose_sampling() {
    shears_sampler_options sampler;
    shears_sampler_defaults(&sampler, sizeof sampler);
    sampler.temperature = one_of({0.0F, 0.8F, 3.0F});
    sampler.top_k = one_of({3, 3, 40, 0});
    sampler.top_p = one_of({0.5F, 0.95F, 1.0F});
    sampler.min_p = one_of({0.0F, 0.05F, 0.5F});
    sampler.presence_penalty = one_of({0.0F, 0.0F, -6.0F, 6.0F});
    sampler.ignore_eos = 1;
    bias_ = {static_cast<Token>(kVocabulary + numbers_.below(60'000)), one_of({0.0F, 9.0F})};
    automaton_ = one_of<std::string>({"", "", any_of_bytes('a', 'z'), any_of_bytes('A', 'R')});
    for (const ApiEngine* engine : {&whole_, &screened_}) {
      succeeds(shears_set_sampler, engine->first, &sampler);
      succeeds(shears_set_logit_biases, engine->first, &bias_, size_t{1});
      succeeds(shears_set_automaton, engine->first,
               automaton_.empty() ? nullptr : automaton_.data(), automaton_.size());
    }
  }

  // One token is so favoured that it repeats, and is drafted.
  void check_drafted_rows() {
    bias_.bias = 100;
    shears_sampler_options sampler;
    shears_sampler_defaults(&sampler, sizeof sampler);
    sampler.temperature = 0;
    for (const ApiEngine* engine : {&whole_, &screened_}) {
      succeeds(shears_set_sampler, engine->first, &sampler);
      succeeds(shears_set_automaton, engine->first, nullptr, size_t{0});
    }
    for (int token = 0; token < 24; ++token) check_token();
    CHECK(statistics_of(screened_.first).accepted_tokens > 0);
  }

  void check_token() {
    const std::vector<float> logits = logits_of(whole_.first);
    if (numbers_.below(4) == 0) {  // Another conversation's pass comes before the draw.
      succeeds(shears_read_together, screened_.engine, &screened_.first, size_t{1});
      feed(screened_.second, "the ");
      Token other = 0;
      succeeds(shears_sample, screened_.second, &other);
    }
    if (numbers_.below(8) == 0) {  // A copy takes the prediction with it.
      succeeds(shears_read_together, screened_.engine, &screened_.first, size_t{1});
      succeeds(shears_copy, screened_.second, screened_.first);
      REQUIRE(logits_of(screened_.second) == logits);
    }
    if (numbers_.below(8) == 0) REQUIRE(logits_of(screened_.first) == logits);
    auto expected = sized<shears_piece>();
    auto piece = sized<shears_piece>();
    succeeds(shears_generate, whole_.first, &expected);
    succeeds(shears_generate, screened_.first, &piece);
    REQUIRE(piece.token == expected.token);
    REQUIRE(piece.logit == expected.logit);
  }

  ApiModel model_;
  ApiEngine whole_;
  ApiEngine screened_;
  Numbers numbers_{1};
  shears_logit_bias bias_{};
  std::string automaton_;
};

TEST_CASE("screening changes no token, logit or saved state, under any sampler or automaton") {
  WholeAndScreened(wide_vocabulary_model()).run(20);
  TinyOptions capped = tiny_family(kGemma3);
  capped.shape.logit_cap = 10;
  capped.tied = false;
  WholeAndScreened(wide_vocabulary_model(capped)).run(6);
}

TEST_CASE("deferred logits are the same after a pass that predicts nothing") {
  const auto deferred_logits = [](bool has_pass_between) {
    EngineOptions options;
    options.conversations = 2;
    const TestEngine engine(TinyModel(), options);
    Sequence& first = engine.conversation(0);
    Sequence& second = engine.conversation(1);
    const std::vector<Token> tokens = Numbers(1).tokens(16, kVocabulary);
    const Run both[] = {{&second, tokens, Logits::deferred}, {&first, tokens, Logits::last}};
    check(engine->forward(both));
    const Run between{&first, tokens, Logits::none};
    if (has_pass_between) check(engine->forward({&between, 1}));
    check(engine->complete_logits(second));
    const std::span<const float> logits = second.known_logits().values;
    return std::vector(logits.begin(), logits.end());
  };
  CHECK(deferred_logits(true) == deferred_logits(false));
}

// The share of the logits that one draw computes.
double computed_share(const TestEngine& engine, const SamplerOptions& options,
                      const TokenFilter* filter = nullptr) {
  Sequence& sequence = engine.conversation();
  const Token tokens[] = {70, 80, 90};
  const Run run{&sequence, tokens, Logits::deferred};
  check(sequence.sampler().set_options(options));
  check(engine->forward({&run, 1}));
  unwrap(engine->sample(sequence, filter));
  const std::span<const bool> known = sequence.known_logits().blocks;
  if (known.empty()) return 1;
  return static_cast<double>(std::ranges::count(known, true)) / static_cast<double>(known.size());
}

TEST_CASE("a draw from a large vocabulary computes few logits, unless the sampler needs all") {
  const TestEngine engine(wide_vocabulary_model(), {});
  CHECK(computed_share(engine, {.temperature = 0}) < 0.02);
  CHECK(computed_share(engine, {}) < 0.2);
  CHECK(computed_share(engine, {.top_k = 0}) == 1);
}

TEST_CASE("a draw under an automaton computes only the panels that it allows a token of") {
  const TestEngine engine(TinyModel(), {});
  const std::string file = any_of_bytes('0', '9');
  const Automaton digits = unwrap(Automaton::parse(std::as_bytes(std::span(file))));
  const Automaton::State state = digits.start();
  const TokenFilter filter(engine->tokenizer(), digits, state);
  CHECK(computed_share(engine, {}, &filter) == 0.1);
  CHECK(computed_share(engine, {}) == 1);
}

TEST_CASE("a damaged row of the output matrix fails a draw, whether or not it is screened") {
  const TinyOptions untied{.tied = false};
  for (TinyModel tiny : {TinyModel(untied), wide_vocabulary_model(untied)}) {
    tiny.tensor(Role::output).at(tiny.tensor(Role::output).rows - 1, 3) = INFINITY;
    const ApiModel model(tiny);
    const ApiEngine engine(model.model);
    feed(engine.first, "the thing");
    Token token = 0;
    fails(SHEARS_NOT_FINITE, "weights may be damaged", shears_sample, engine.first, &token);
  }
}

}  // namespace
}  // namespace shears
