// Drafts change no token, no logit and no byte of a saved state.
#include <cmath>

#include "runtime/conversation/drafter.h"
#include "runtime/text/random.h"
#include "tests/runtime/api/api_engine.h"
#include "tests/support/automaton_texts.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test_engine.h"
#include "tools/lab/measure/laid_out.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

// It takes "[", then "ab" or "ac" any number of times, and "]".
std::string list_automaton() {
  const auto range = [](char low, char high) { return static_cast<uint16_t>(high << 8 | low); };
  using enum automaton_format::Operation;
  return automaton_of({{expect, range('[', '['), 1},
                       {match, range(']', ']'), 4},
                       {expect, range('a', 'a'), 3},
                       {expect, range('b', 'c'), 1},
                       {accept, 0, 0}});
}

// A random model repeats itself once it can choose among few tokens, so that drafts are often
// right.
class Twins {
 public:
  Twins(const shears_model* model, shears_engine_options options, uint64_t seed)
      : plain_(model, options), drafting_(model, with_drafts(options)), random_(seed) {
    for (const char* letter : {"a", "b", "c"})
      biases_.push_back({tokens_of(plain_.engine, letter, 0).back(), 30});
    both(shears_set_logit_biases, biases_.data(), biases_.size());
  }

  void run(int turns) {
    for (int turn = 0; turn < turns; ++turn) {
      both(shears_begin_turn, int{SHEARS_USER});
      if (one_in(4)) both(shears_add_question, "How far?", SHEARS_TERMINATED, 0U);
      const std::string said = prose(below(150));
      both(shears_feed_text, said.data(), said.size(), 0U);
      both(shears_begin_turn, int{SHEARS_ASSISTANT});
      choose_sampling();
      reply();
      if (one_in(3)) check_states();
      if (one_in(2)) both(shears_end_questions);
      if (one_in(6)) go_back();
    }
    check_states();
  }

  shears_statistics statistics() const { return statistics_of(drafting_.first); }

 private:
  static shears_engine_options with_drafts(shears_engine_options options) {
    options.flags |= SHEARS_DRAFT;
    return options;
  }
  size_t below(size_t bound) { return static_cast<size_t>(random_.next() % bound); }
  bool one_in(size_t times) { return below(times) == 0; }

  template <class Function, class... Arguments>
  void both(Function function, Arguments... arguments) {
    for (const ApiEngine* engine : {&plain_, &drafting_})
      succeeds(function, engine->first, arguments...);
  }

  void choose_sampling() {
    shears_sampler_options sampler;
    shears_sampler_defaults(&sampler, sizeof sampler);
    const char* stop = "abca";
    sampler.stops = &stop;
    sampler.stop_count = one_in(4) ? 1 : 0;
    sampler.temperature = one_in(2) ? 0 : 0.6F;
    sampler.repeat_penalty = one_in(3) ? 1.05F : 1;
    sampler.seed = random_.next();
    both(shears_set_sampler, &sampler);
    const bool is_held = one_in(4);
    both(shears_set_automaton, is_held ? automaton_.data() : nullptr,
         is_held ? automaton_.size() : 0);
  }

  void reply() {
    auto expected = sized<shears_piece>();
    auto piece = sized<shears_piece>();
    for (size_t left = below(70); left > 0 && piece.stop == SHEARS_STOP_NONE; --left) {
      if (one_in(30)) {
        shears_cancel(drafting_.first);
        fails(SHEARS_CANCELLED, "cancelled", shears_generate, drafting_.first, &piece);
        shears_resume(drafting_.first);
      }
      if (one_in(4)) succeeds(shears_read_together, drafting_.engine, &drafting_.first, size_t{1});
      if (one_in(3)) REQUIRE(logits_of(drafting_.first) == logits_of(plain_.first));
      succeeds(shears_generate, plain_.first, &expected);
      succeeds(shears_generate, drafting_.first, &piece);
      REQUIRE((piece.token == expected.token && piece.logit == expected.logit &&
               piece.stop == expected.stop));
      if (one_in(60)) check_states();
    }
  }

  void go_back() {
    uint64_t position = 0;
    succeeds(shears_find_turn, plain_.first, int{SHEARS_USER}, UINT64_MAX, &position);
    both(shears_rewind, position);
  }

  void check_states() {
    const std::string path = folder_ / "state";
    succeeds(shears_save_state, plain_.first, path.c_str(), nullptr, size_t{0});
    const std::string expected = read_file(path);
    succeeds(shears_save_state, drafting_.first, path.c_str(), nullptr, size_t{0});
    REQUIRE((read_file(path) == expected));
  }

  ApiEngine plain_;
  ApiEngine drafting_;
  Random random_;
  TempFolder folder_;
  std::vector<shears_logit_bias> biases_;
  std::string automaton_ = list_automaton();
};

shears_engine_options twin_options() {
  shears_engine_options options = small_options();
  options.history_tokens = 4096;
  options.flags = SHEARS_CHECKPOINT;
  return options;
}

shears_statistics compare_twins(const shears_model* model, const shears_engine_options& options,
                                uint64_t seed) {
  INFO("seed ", seed);
  Twins twins(model, options, seed);
  twins.run(10);
  return twins.statistics();
}

TEST_CASE("drafts change nothing, across evictions, stops, automata, cancels and going back") {
  const ApiModel model;
  uint64_t seed = 0;
  for (const char* policy : {"scissorhands", "window", "keydiff"}) {
    for (const char* sharing : {"none", "uniform"}) {
      for (const size_t budget : {64, 160}) {
        shears_engine_options options = twin_options();
        options.policy = policy;
        options.sharing = sharing;
        options.budget = budget;
        options.threads = 1 + seed % 2;
        const shears_statistics end = compare_twins(model.model, options, ++seed);
        CHECK(end.evicted > 0);
        CHECK(end.accepted_tokens > 10);
        CHECK(end.drafted_tokens > end.accepted_tokens);
      }
    }
  }
}

TEST_CASE("a drafted token that computes NaN spares the real one") {
  constexpr shears_token kSound = 7;
  TinyModel damaged({.tied = false});
  for (size_t token = 0; token < kTinyShape.vocabulary; ++token) {
    if (token != kSound) damaged.tensor(Role::embedding).at(token, 0) = NAN;
  }
  const ApiModel model(damaged);
  shears_engine_options options = small_options();
  options.flags = SHEARS_DRAFT;
  const ApiEngine made(model.model, options);
  const shears_logit_bias bias{kSound, 100};
  succeeds(shears_set_logit_biases, made.first, &bias, size_t{1});
  succeeds(shears_feed_tokens, made.first, &kSound, size_t{1});
  auto piece = sized<shears_piece>();
  for (int i = 0; i < 40; ++i) succeeds(shears_generate, made.first, &piece);
  CHECK(statistics_of(made.first).drafted_tokens > 0);
}

TEST_CASE("replies that take turns get no drafts, which each would throw away") {
  const ApiModel model;
  shears_engine_options options = twin_options();
  options.flags = SHEARS_DRAFT;
  const ApiEngine made(model.model, options);
  const shears_logit_bias bias{tokens_of(made.engine, "a", 0).back(), 100};
  auto piece = sized<shears_piece>();
  for (shears_conversation* conversation : {made.first, made.second}) {
    succeeds(shears_set_logit_biases, conversation, &bias, size_t{1});
    feed(conversation, "Go");
  }
  for (int i = 0; i < 40; ++i)
    succeeds(shears_generate, i % 2 == 0 ? made.first : made.second, &piece);
  CHECK(statistics_of(made.first).drafted_tokens == 0);
  for (int i = 0; i < 20; ++i) succeeds(shears_generate, made.first, &piece);
  CHECK(statistics_of(made.first).accepted_tokens > 0);
}

TEST_CASE(
    "drafts change nothing with windows and shared layers, and what cannot be taken back has no "
    "drafts") {
  const auto drafted_by = [](const std::string& family, const char* policy) {
    INFO(family);
    shears_model* opened = nullptr;
    succeeds(shears_model_open, (SHEARS_FIXTURES "/families/" + family + "/llama-cpp.gguf").c_str(),
             &opened);
    const ModelHandle model(opened, shears_model_close);
    shears_engine_options options = twin_options();
    options.policy = policy;
    options.chat_template = "chatml";
    return compare_twins(model.get(), options, 1).accepted_tokens;
  };
  CHECK(drafted_by("gemma3", nullptr) > 0);
  CHECK(drafted_by("gemma4", nullptr) > 0);
  CHECK(drafted_by("lfm2", nullptr) == 0);
  CHECK(drafted_by("gemma3", "h2o") == 0);
}

// The first guess of a new drafter after these tokens, or nothing.
std::string first_guess_after(std::initializer_list<std::string_view> pieces) {
  const TestEngine engine(TinyModel(), {});
  const Tokenizer& tokenizer = engine->tokenizer();
  LaidOut<History> history(pieces.size());
  for (const std::string_view piece : pieces) {
    history->push({tokenizer.tokens().find_ordinary(piece), {}});
  }
  const auto token_at = [&](size_t back) { return (*history)[pieces.size() - back].token(); };
  const auto drafter = std::make_unique<Drafter>(tokenizer);
  const auto draft =
      drafter->draft({*history, token_at(2), token_at(1), tokenizer, nullptr, {}}, 1);
  return draft.size() == 1 ? "" : std::string(tokenizer.piece(draft[1]));
}

TEST_CASE("a guess is what most often followed the longest match, or else what is usual") {
  CHECK(first_guess_after({"x", "1", "x", "1", "x", "2", "x"}) == "1");
  CHECK(first_guess_after({"y", "x", "3", "x", "1", "x", "1", "y", "x"}) == "3");
  CHECK(first_guess_after({"x", " of"}) == " the");
}

}  // namespace
}  // namespace shears
