#include <doctest/doctest.h>

#include <cstdio>
#include <thread>

#include "tests/runtime/api/api_engine.h"
#include "tests/support/allocations.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test_engine.h"

namespace shears {
namespace {

template <class Work>
size_t allocations_in(Work work) {
  const size_t before = allocation_count();
  work();
  return allocation_count() - before;
}

// Everything that a caller does after set-up, failures too. Returns whether each went as it should.
bool converse(const TestEngine& engine, std::string_view text) {
  Sequence& conversation = engine.conversation();
  bool ok = conversation.cache().pin(6).ok();
  ok &= conversation.sampler().reset({.top_k = 0, .repeat_penalty = 1.1F, .seed = 3}).ok();

  std::array<Token, 2048> tokens{};
  size_t count = 0;
  while (const auto token = engine->encoder().next(text, Controls::parse)) tokens[count++] = *token;
  while (const auto token = engine->encoder().flush()) tokens[count++] = *token;
  ok &= conversation.questions().add(std::span(tokens).first(5)).ok();
  ok &= engine->feed(conversation, std::span(tokens).first(count)).ok();

  engine.conversation(1).copy_from(conversation);
  for (int i = 0; i < 40; ++i) {
    const Token token = *engine->sample(conversation);
    const Run runs[] = {{&conversation, {&token, 1}}, {&engine.conversation(1), {&token, 1}}};
    ok &= engine->forward(runs).ok();
  }
  ok &= conversation.cache().position() > kTinyShape.trained_context;
  ok &= !engine->feed(conversation, {}).ok();
  ok &= engine->reset_to_pinned(conversation).ok();
  return ok;
}

TEST_CASE("nothing allocates after set-up, on any thread") {
  std::string text;
  while (text.size() < 600) text += "<|im_start|>The naïve 12 things\xff   went\n\n";
  size_t turn = 0;
  for (const char* policy : {"scissorhands", "paper", "window", "h2o", "keydiff"}) {
    for (const size_t threads : {1, 2, 3}) {
      INFO(std::string(policy), " on ", threads, " threads");
      const auto slots = static_cast<SlotType>(turn++ / 2 % kSlotTypes);
      const auto type = static_cast<WeightType>(turn % kWeightTypes);
      const TestEngine engine(TinyModel({.shape = tiny_shape_for(type), .type = type}),
                              {.cache = {.budget = 48,
                                         .policy = find_policy(policy),
                                         .key_type = slots,
                                         .value_type = slots},
                               .conversations = 2,
                               .threads = threads,
                               .question_tokens = 5,
                               .repack = turn % 2 == 0});
      bool ok = false;
      CHECK(allocations_in([&] { ok = converse(engine, text); }) == 0);
      CHECK(ok);
    }
  }
}

TEST_CASE("nor does a pool, as it coarsens, evicts and is shared again") {
  const TinyModel tiny;
  const std::vector<std::byte> file = tiny.bytes();
  const MadeProfile made(unwrap(Model::view(file)),
                         with_retention(made_errors({1, 2, 4, 8}, {256}), 16));
  const TestEngine engine(tiny, {.cache = {.budget = 64, .pooled = true, .profile = made.profile},
                                 .conversations = 2,
                                 .threads = 2,
                                 .question_tokens = 5});
  const std::string text = prose(900);
  bool ok = false;
  CHECK(allocations_in([&] { ok = converse(engine, text); }) == 0);
  CHECK(ok);
}

TEST_CASE("nor does a model with windows, recurrent or sharing layers, whose text is normalized") {
  for (const Architecture* architecture : {&kGemma3, &kQwen35, &kGemma4}) {
    TinyModel tiny(tiny_family(*architecture));
    tiny.metadata["tokenizer.ggml.pre"] = std::string("qwen2");
    const TestEngine engine(
        tiny, {.cache = {.budget = 48}, .conversations = 2, .threads = 2, .question_tokens = 5});
    const std::string text = prose(400) + "e\u0323\u0302  \n\n";
    bool ok = false;
    CHECK(allocations_in([&] { ok = converse(engine, text); }) == 0);
    CHECK(ok);
  }
}

TEST_CASE("nor does any call of the C API, once the engine is made") {
  const ApiModel tiny;
  shears_engine_options options = small_options();
  options.threads = 2;
  const ApiEngine made(tiny.model, options);
  const std::string text = prose(300);
  shears_error error;
  auto piece = sized<shears_piece>();
  auto statistics = sized<shears_statistics>();
  const float* logits = nullptr;
  shears_token token = 0;
  size_t count = 0;
  int failures = 0;
  const char* const stops[] = {"never said"};
  shears_sampler_options sampler;
  shears_sampler_defaults(&sampler, sizeof(sampler));
  sampler.stops = stops;
  sampler.stop_count = 1;
  CHECK(allocations_in([&] {
          failures += shears_tokenize(made.engine, "a b", 3, 0, nullptr, 0, &count, &error);
          failures += shears_set_sampler(made.first, &sampler, &error);
          failures += shears_set_read_limit(made.first, 0, &error);
          failures += shears_begin_turn(made.first, SHEARS_USER, &error);
          failures += shears_pin(made.first, SHEARS_ALL_FED, &error);
          failures += shears_add_question(made.first, "who?", 4, 0, &error);
          failures += shears_feed_text(made.first, text.data(), text.size(), 0, &error);
          failures += shears_set_progress(
              made.first, [](void*) {}, nullptr, &error);
          failures += shears_logits(made.first, &logits, &error);
          failures += shears_sample(made.first, &token, &error);
          failures += shears_add_question_tokens(made.first, &token, 1, &error);
          failures += shears_feed_tokens(made.first, &token, 1, &error);
          failures += shears_end_questions(made.first, &error);
          failures += shears_copy(made.second, made.first, &error);
          for (int i = 0; i < 20; ++i) failures += shears_generate(made.second, &piece, &error);
          failures += shears_end_reply(made.second, &piece, &error);
          failures += shears_reset(made.second, &error);
          failures += shears_clear(made.second, &error);
          failures += shears_get_statistics(made.second, &statistics, &error);
          failures += shears_begin_turn(made.first, 0, &error) == SHEARS_OK;
        }) == 0);
  CHECK(failures == 0);
}

TEST_CASE("nor do recall and going back") {
  const ApiModel tiny;
  shears_engine_options options = small_options();
  options.history_tokens = 1000;
  options.flags = SHEARS_CHECKPOINT;
  const ApiEngine made(tiny.model, options);
  const std::string text =
      "My naïve ünçle breeds pigeons.\n\n" + prose(300) + "\nWhat does my ünçle breed?";
  const float* logits = nullptr;
  uint64_t turn = 0;
  int failures = 0;
  CHECK(allocations_in([&] {
          for (int i = 0; i < 2; ++i) {
            failures += shears_clear_for_reuse(made.first, nullptr);
            failures += shears_begin_turn(made.first, SHEARS_USER, nullptr);
            failures += shears_feed_text(made.first, text.data(), text.size(), 0, nullptr);
            failures += shears_begin_turn(made.first, SHEARS_ASSISTANT, nullptr);
            failures += shears_logits(made.first, &logits, nullptr);
            failures += shears_find_turn(made.first, SHEARS_ASSISTANT, UINT64_MAX, &turn, nullptr);
            failures += shears_rewind(made.first, turn, nullptr);
          }
        }) == 0);
  CHECK(failures == 0);
  CHECK(statistics_of(made.first).recalled_tokens > 0);
}

void check_reply_allocates_nothing(shears_conversation* conversation, int tokens) {
  feed(conversation, "Go");
  auto piece = sized<shears_piece>();
  int failures = 0;
  CHECK(allocations_in([&] {
          for (int i = 0; i < tokens; ++i)
            failures += shears_generate(conversation, &piece, nullptr);
        }) == 0);
  CHECK(failures == 0);
}

TEST_CASE("nor does screening a large vocabulary") {
  const ApiModel wide(wide_vocabulary_model());
  const ApiEngine made(wide.model);
  check_reply_allocates_nothing(made.first, 4);
}

TEST_CASE("nor do drafts") {
  const ApiModel tiny;
  shears_engine_options options = small_options();
  options.history_tokens = 1000;
  options.flags = SHEARS_DRAFT;
  const ApiEngine made(tiny.model, options);
  const shears_logit_bias bias{tokens_of(made.engine, "a", 0).back(), 100};
  succeeds(shears_set_logit_biases, made.first, &bias, size_t{1});
  check_reply_allocates_nothing(made.first, 200);
  CHECK(statistics_of(made.first).accepted_tokens > 0);
}

TEST_CASE("nor do saved states, late pins, reading early or an automaton") {
  const ApiModel tiny;
  shears_engine_options options = small_options();
  options.threads = 2;
  const ApiEngine made(tiny.model, options);
  options.budget = 48;
  options.key_type = "q4";
  const ApiEngine smaller(tiny.model, options);
  shears_conversation* const both[] = {made.first, made.second};
  const std::string text = prose(100);
  const std::string automaton = read_file(SHEARS_FIXTURES "/pairs-v1.automaton");
  const TempFolder folder;
  const std::string path = folder / "state";
  const std::string nowhere = folder / "no" / "state";
  shears_error error;
  auto piece = sized<shears_piece>();
  char note[SHEARS_NOTE_BYTES];
  size_t size = 0;
  int failures = 0;
  CHECK(allocations_in([&] {
          failures += shears_feed_text(made.first, text.data(), text.size(), 0, &error);
          failures += shears_read_ahead(made.first, &error);
          failures += shears_save_state(made.first, path.c_str(), nullptr, 0, &error);
          failures += shears_load_state(smaller.first, path.c_str(), &error);
          failures += shears_pin_text(made.first, "a fact", 6, 0, &error);
          failures += shears_begin_turn(made.first, SHEARS_ASSISTANT, &error);
          failures += shears_save_state(made.first, path.c_str(), "note", 4, &error);
          failures += shears_read_state_note(path.c_str(), note, &size, &error);
          failures += shears_load_state(made.second, path.c_str(), &error);
          failures += shears_set_automaton(made.first, automaton.data(), automaton.size(), &error);
          for (int i = 0; i < 3; ++i) {
            failures += shears_read_together(made.engine, both, 2, &error);
            for (shears_conversation* one : both) failures += shears_generate(one, &piece, &error);
          }
          failures += shears_reset(made.second, &error);
          failures +=
              shears_save_state(made.first, nowhere.c_str(), nullptr, 0, &error) != SHEARS_IO;
          failures += shears_load_state(made.first, nowhere.c_str(), &error) != SHEARS_IO;
        }) == 0);
  CHECK(failures == 0);
  CHECK(statistics_of(smaller.first).load_evicted_slots > 0);
}

TEST_CASE("the count does see allocations: ours, a library's, a mapping and another thread's") {
  CHECK(allocations_in([] { const TinyModel model; }) > 0);
  CHECK(allocations_in([] { std::fclose(std::fopen("/dev/null", "r")); }) > 0);
  CHECK(allocations_in([] { const auto block = Block::take(4096); }) == 1);

  std::atomic<bool> go = false;
  std::thread other([&] {
    go.wait(false);
    const TinyModel model;
  });
  CHECK(allocations_in([&] {
          go = true;
          go.notify_one();
          other.join();
        }) > 0);
}

}  // namespace
}  // namespace shears
