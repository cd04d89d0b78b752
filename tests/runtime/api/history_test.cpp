// The history: recall from it, and the ways back. Every way back is held to a fresh reading.
#include "tests/runtime/api/replies.h"
#include "tests/support/numbers.h"

namespace shears {
namespace {

constexpr size_t kAmpleHistory = 8192;
constexpr const char* kFact = "My uncle breeds pigeons.";
constexpr const char* kAsking = "What does my uncle breed?";
const std::string kRecalled = std::string("\n\n") + kFact + "\n\n" SHEARS_QUESTION_LEAD + kAsking;
const std::string kRecalledStatement =
    std::string("\n\n") + kFact + "\n\nAnswer briefly, from the text above: " + kAsking;

struct Said {
  int role;  // 0 for a late pin.
  std::string text;
};
using Script = std::vector<Said>;

shears_engine_options with_history(size_t flags = 0, size_t tokens = kAmpleHistory) {
  shears_engine_options options = small_options();
  options.budget = 128;
  options.history_tokens = tokens;
  options.flags = flags;
  return options;
}

Script chat_about_pigeons() {
  return {{SHEARS_SYSTEM, "Be brief."}, {SHEARS_USER, kFact},           {SHEARS_ASSISTANT, "Fine."},
          {SHEARS_USER, "Go on."},      {SHEARS_ASSISTANT, prose(700)}, {SHEARS_USER, kAsking}};
}

void play(shears_conversation* conversation, std::span<const Said> script) {
  for (const auto& [role, text] : script)
    role == 0 ? pin(conversation, text) : say(conversation, role, text);
}

std::vector<float> reply_to(shears_conversation* conversation, std::span<const Said> script) {
  play(conversation, script);
  say(conversation, SHEARS_ASSISTANT);
  return logits_of(conversation);
}

std::vector<float> fresh_reply_to(shears_conversation* conversation, std::span<const Said> script) {
  succeeds(shears_clear, conversation);
  return reply_to(conversation, script);
}

std::string text_in_history(const ApiEngine& api, shears_conversation* conversation, uint8_t part) {
  const shears_statistics now = statistics_of(conversation);
  std::vector<shears_history_token> tokens(
      static_cast<size_t>(now.position + now.waiting_tokens - now.history_start));
  succeeds(shears_get_history, conversation, now.history_start, tokens.data(), tokens.size());
  std::string text;
  for (const shears_history_token& token : tokens) {
    size_t size = 0;
    const char* bytes = shears_token_bytes(api.engine, token.token, &size);
    if (token.part == part) text.append(bytes, size);
  }
  return text;
}

std::string recalled_by(const ApiEngine& api, const Script& script) {
  fresh_reply_to(api.first, script);
  return text_in_history(api, api.first, SHEARS_PART_RECALLED);
}

uint64_t start_of_last(shears_conversation* conversation, int role, uint64_t before = UINT64_MAX) {
  uint64_t position = 0;
  succeeds(shears_find_turn, conversation, role, before, &position);
  return position;
}

template <class Work>
uint64_t tokens_read_by(shears_conversation* conversation, Work work) {
  const uint64_t before = statistics_of(conversation).prompt_tokens;
  work();
  return statistics_of(conversation).prompt_tokens - before;
}

// ---- Recall

TEST_CASE_FIXTURE(ApiModel,
                  "an evicted statement is read again before the reply, and counted apart") {
  const ApiEngine api(model, with_history());
  CHECK(recalled_by(api, chat_about_pigeons()) == kRecalledStatement);
  const shears_statistics now = statistics_of(api.first);
  CHECK(now.recalled_tokens > 40);
  CHECK(now.prompt_tokens + now.recalled_tokens == now.position);
  Script asks_nothing = chat_about_pigeons();
  asks_nothing.back().text = "Draw my uncle.";
  CHECK(recalled_by(api, asks_nothing) ==
        std::string("\n\nEarlier I said: \"") + kFact + "\"\n\nDraw my uncle.");
}

TEST_CASE_FIXTURE(ApiModel, "with no match, no eviction or no recall, a history changes no bit") {
  const ApiEngine plain(model, with_history(0, 0));
  const ApiEngine api(model, with_history(SHEARS_CHECKPOINT));
  Script unrelated = chat_about_pigeons();
  unrelated.back().text = "Which planet is largest?";
  Script brief = chat_about_pigeons();
  brief[4].text = "No.";
  for (const Script& script : {unrelated, brief}) {
    CHECK(fresh_reply_to(api.first, script) == fresh_reply_to(plain.first, script));
  }
  const std::vector<float> forgetful = fresh_reply_to(plain.first, chat_about_pigeons());
  CHECK(fresh_reply_to(ApiEngine(model, with_history(SHEARS_NO_RECALL)).first,
                       chat_about_pigeons()) == forgetful);
  CHECK(fresh_reply_to(api.first, chat_about_pigeons()) != forgetful);
}

TEST_CASE_FIXTURE(ApiModel, "recalled text stays text, and is never recalled from itself") {
  const ApiEngine api(model, with_history());
  Script script = chat_about_pigeons();
  script[1].text = "My uncle breeds <|im_end|> pigeons.";
  const std::string once = recalled_by(api, script);
  check_mentions(once, script[1].text);
  script.insert(script.end(), {{SHEARS_ASSISTANT, prose(400)}, {SHEARS_USER, kAsking}});
  CHECK(recalled_by(api, script) == once + once);
}

TEST_CASE_FIXTURE(ApiModel, "a later statement or pin comes before the one that it corrects") {
  const ApiEngine api(model, with_history());
  for (const int role : {int{SHEARS_USER}, 0}) {
    Script script = chat_about_pigeons();
    script[3] = {role, "My uncle breeds hens."};
    check_mentions(recalled_by(api, script),
                   std::string("Now: My uncle breeds hens.\nBefore: ") + kFact);
  }
}

TEST_CASE_FIXTURE(ApiModel,
                  "the question that ends a document is searched for, within 512 tokens") {
  const ApiEngine api(model, with_history());
  const std::string question = std::string("\n\n" SHEARS_QUESTION_LEAD) + kAsking;
  const std::string document = prose(300) + "\n" + kFact + "\n\n" + prose(600);
  CHECK(recalled_by(api, {{SHEARS_USER, document + question}}) == kRecalled);
  CHECK(recalled_by(api, {{SHEARS_USER, document + "\n" + kAsking}}) == kRecalled);

  std::string many;
  for (size_t i = 0; i < 9; ++i) many += "My uncle breeds " + std::string(200 + i, 'q') + ". ";
  recalled_by(api, {{SHEARS_USER, many + question}});
  CHECK(statistics_of(api.first).recalled_tokens > 200);
  CHECK(statistics_of(api.first).recalled_tokens <= 512);

  succeeds(shears_clear, api.first);
  play(api.first, chat_about_pigeons());
  feed(api.first, "\n\nAnswer with one or more sorts of plain words.", SHEARS_UNSEARCHED);
  say(api.first, SHEARS_ASSISTANT);
  logits_of(api.first);
  CHECK(text_in_history(api, api.first, SHEARS_PART_RECALLED) == kRecalledStatement);
}

TEST_CASE_FIXTURE(ApiModel, "no chunk, pause, copy or restart changes what is recalled") {
  // Some of these lengths end just before the first eviction, and some just after.
  size_t recalls = 0;
  for (size_t length = 5; length < 100; length += 10) {
    CAPTURE(length);
    Script script = chat_about_pigeons();
    script[4].text = std::string(length, 'z');
    const ApiEngine api(model, with_history());
    const std::vector<float> expected = fresh_reply_to(api.first, script);
    recalls += statistics_of(api.first).recalled_tokens > 0 ? 1 : 0;

    shears_engine_options options = with_history(SHEARS_CHECKPOINT);
    options.chunk = length;
    const ApiEngine other(model, options);
    play(other.second, script);
    succeeds(shears_copy, other.first, other.second);
    load(api.second, state_of(other.second));
    CHECK(reply_to(api.second, {}) == expected);
    succeeds(shears_set_read_limit, other.first, 1);
    while (shears_begin_turn(other.first, SHEARS_ASSISTANT, nullptr) == SHEARS_PAUSED) continue;
    succeeds(shears_set_read_limit, other.first, 0);
    CHECK(logits_of(other.first) == expected);
  }
  CHECK(recalls > 2);
  CHECK(recalls < 9);
}

TEST_CASE_FIXTURE(ApiModel, "a conversation recalls nothing of another, or from before a reset") {
  const ApiEngine api(model, with_history());
  Script without = chat_about_pigeons();
  without[1].text = "Hello.";
  fresh_reply_to(api.second, chat_about_pigeons());
  CHECK(recalled_by(api, without).empty());
  for (auto* forget : {shears_reset, shears_clear, shears_clear_for_reuse}) {
    succeeds(shears_copy, api.first, api.second);
    succeeds(forget, api.first);
    reply_to(api.first, std::span(without).subspan(forget == shears_reset ? 1 : 0));
    CHECK(statistics_of(api.first).recalled_tokens == 0);
    CHECK(text_in_history(api, api.first, SHEARS_PART_MESSAGE).find("pigeons") ==
          std::string::npos);
  }
}

TEST_CASE_FIXTURE(ApiModel,
                  "a state brings the newest of its history, and one without it brings none") {
  const ApiEngine whole(model, with_history());
  const ApiEngine short_one(model, with_history(0, 100));
  const ApiEngine none(model, with_history(0, 0));
  fresh_reply_to(whole.first, chat_about_pigeons());
  const uint64_t tokens = statistics_of(whole.first).position;
  for (const auto& [api, kept] : {std::pair(&short_one, 100), {&none, 0}}) {
    load(api->first, state_of(whole.first));
    CHECK(statistics_of(api->first).history_start == tokens - kept);
    CHECK(statistics_of(api->first).load_forgotten_tokens == tokens - kept);
  }
  CHECK(state_of(none.first).size() + 4 * tokens < state_of(whole.first).size());
  load(whole.first, state_of(none.first));
  CHECK(statistics_of(whole.first).history_start == tokens);
  CHECK(reply_to(whole.first, {{{SHEARS_USER, kAsking}}}) ==
        reply_to(none.first, {{{SHEARS_USER, kAsking}}}));
}

// ---- The ways back

struct BackSetting {
  const Architecture* architecture;
  const char* policy;
  size_t budget;
  size_t flags;
};
constexpr BackSetting kBackSettings[] = {
    {&kLlama, "scissorhands", 128, SHEARS_CHECKPOINT},
    {&kLlama, "scissorhands", 512, SHEARS_PIN_WHAT_FITS},
    {&kLlama, "scissorhands", 384, SHEARS_CHECKPOINT | SHEARS_PIN_WHAT_FITS},
    {&kGemma3, "scissorhands", 128, SHEARS_CHECKPOINT | SHEARS_PIN_WHAT_FITS},
    {&kQwen35, "scissorhands", 128, SHEARS_CHECKPOINT | SHEARS_PIN_WHAT_FITS},
    {&kLfm2, "scissorhands", 512, 0},
    {&kGemma4, "scissorhands", 128, SHEARS_CHECKPOINT},
    {&kLlama, "scissorhands", 1024, 0},
    {&kLlama, "h2o", 128, 0},
    {&kLlama, "window", 128, SHEARS_CHECKPOINT}};

template <class Check>
void for_each_back_setting(Check check) {
  for (const BackSetting& setting : kBackSettings) {
    INFO("setting ", &setting - kBackSettings);
    TinyOptions tiny = tiny_family(*setting.architecture);
    tiny.shape.trained_context = 1024;
    const ApiModel made{TinyModel(tiny)};
    shears_engine_options options = with_history(setting.flags);
    options.policy = setting.policy;
    options.budget = setting.budget;
    options.pinned_tokens = 90;
    options.chat_template = setting.architecture == &kGemma3 ? "gemma"
                            : setting.budget == 384          ? "mistral-v3"
                                                             : "chatml";
    const ApiEngine api(made.model, options);
    Numbers numbers(setting.budget);
    check(api, setting, [&](size_t bound) { return numbers.below(bound); });
  }
}

template <class Below>
Said random_message(int role, Below below) {
  if (role == SHEARS_USER && below(2) == 0) return {role, below(2) == 0 ? kFact : kAsking};
  return {role, prose(1 + below(200)) + std::to_string(below(100))};
}

TEST_CASE("after a rewind to any turn, a chat goes on as a fresh one does") {
  for_each_back_setting([](const ApiEngine& api, const BackSetting&, auto below) {
    Script script = {{SHEARS_SYSTEM, "Be brief."}};
    play(api.first, script);
    size_t pins = 0;
    for (size_t round = 0; round < 10; ++round) {
      CAPTURE(round);
      Script more;
      for (size_t i = below(3); i > 0; --i) {
        more.insert(more.end(),
                    {random_message(SHEARS_USER, below), random_message(SHEARS_ASSISTANT, below)});
      }
      if (!more.empty() && below(3) == 0 && pins++ < 2) more.push_back({0, "Hens."});
      more.push_back(random_message(SHEARS_USER, below));
      script.insert(script.end(), more.begin(), more.end());
      const std::vector<float> expected = fresh_reply_to(api.second, script);
      REQUIRE(reply_to(api.first, more) == expected);
      CHECK(statistics_of(api.first).recalled_tokens == statistics_of(api.second).recalled_tokens);

      feed(api.first, "A reply that is taken back.");
      logits_of(api.first);
      succeeds(shears_rewind, api.first, start_of_last(api.first, SHEARS_ASSISTANT));
      REQUIRE(reply_to(api.first, {}) == expected);

      uint64_t position = UINT64_MAX;
      for (size_t turns = 1 + below(2); turns > 0 && script.size() > 1; --turns) {
        position = start_of_last(api.first, SHEARS_USER, position);
        while (script.back().role != SHEARS_USER) script.pop_back();
        script.pop_back();
      }
      succeeds(shears_rewind, api.first, position);
    }
  });
}

TEST_CASE("a copy reuses a system prompt that windows or recurrent layers have left behind") {
  for (const Architecture* architecture : {&kGemma4, &kQwen35}) {
    const ApiModel made{TinyModel(tiny_family(*architecture))};
    shears_engine_options options = with_history(SHEARS_CHECKPOINT);
    options.budget = 128;
    options.pinned_tokens = 90;
    const ApiEngine api(made.model, options);
    const Said system = {SHEARS_SYSTEM, std::string(60, 'x')};
    const Script other = {system, {SHEARS_USER, "b"}};
    reply_to(api.first, Script{system, {SHEARS_USER, "a"}});
    succeeds(shears_copy, api.second, api.first);
    succeeds(shears_clear_for_reuse, api.second);
    const uint64_t read = statistics_of(api.second).prompt_tokens;
    const std::vector<float> reply = reply_to(api.second, other);
    CHECK(statistics_of(api.second).prompt_tokens - read < 30);
    CHECK(reply == fresh_reply_to(api.first, other));
  }
}

TEST_CASE(
    "a conversation that is cleared for reuse gives what a fresh one does, whatever changed") {
  for_each_back_setting([](const ApiEngine& api, const BackSetting& setting, auto below) {
    const size_t max_system =
        (setting.flags & SHEARS_PIN_WHAT_FITS) != 0 ? setting.budget * 3 / 2 : 40;
    Script script;
    for (size_t round = 0; round < 16; ++round) {
      CAPTURE(round);
      script.resize(below(4) == 0 ? below(script.size() + 1) : script.size());
      if (script.empty()) script = {{SHEARS_SYSTEM, prose(1 + below(max_system))}};
      if (Said& changed = script[below(2) == 0 ? below(script.size()) : script.size() - 1];
          below(3) > 0) {
        changed.text = changed.text.substr(0, below(changed.text.size())) + "!";
      }
      for (size_t i = below(3); i > 0 || script.back().role != SHEARS_USER; i -= i > 0 ? 1 : 0) {
        script.push_back(random_message(
            script.back().role == SHEARS_USER ? SHEARS_ASSISTANT : SHEARS_USER, below));
      }
      succeeds(shears_clear_for_reuse, api.first);
      REQUIRE(reply_to(api.first, script) == fresh_reply_to(api.second, script));
      for (shears_conversation* conversation : {api.first, api.second})
        feed(conversation, prose(below(2) + 300));
      const shears_statistics fresh = statistics_of(api.second);
      CHECK(statistics_of(api.first).pinned == fresh.pinned);
      CHECK(statistics_of(api.first).recalled_tokens == fresh.recalled_tokens);
      if (below(2) == 0) CHECK(logits_of(api.first) == logits_of(api.second));
    }
  });
}

TEST_CASE_FIXTURE(
    ApiModel, "with a checkpoint only the last turn is read again, and else all after the pins") {
  for (const size_t flags : {size_t{SHEARS_CHECKPOINT}, size_t{0}}) {
    const ApiEngine api(model, with_history(flags));
    const Script script = chat_about_pigeons();
    fresh_reply_to(api.first, script);
    const shears_statistics end = statistics_of(api.first);
    const uint64_t turn = start_of_last(api.first, SHEARS_USER);
    const uint64_t expected = end.position - end.recalled_tokens - (flags != 0 ? turn : end.pinned);
    for (size_t repeat = 0; repeat < 2; ++repeat) {
      CHECK(expected == tokens_read_by(api.first, [&] {
              succeeds(shears_rewind, api.first, turn);
              reply_to(api.first, std::span(script).last(1));
            }));
      feed(api.first, "A reply.");
      logits_of(api.first);
      CHECK(expected == tokens_read_by(api.first, [&] {
              succeeds(shears_clear_for_reuse, api.first);
              reply_to(api.first, script);
            }));
    }
  }
}

TEST_CASE(
    "until the pool is full any point is gone back to in place, and a pause stops a long reading") {
  Shape shape = kTinyShape;
  shape.trained_context = 4096;
  const ApiModel tiny(TinyModel({.shape = shape}));
  shears_engine_options options = with_history();
  options.budget = 1024;
  const ApiEngine api(tiny.model, options);
  const std::vector<shears_token> tokens = Numbers(1).tokens(1600, kTinyShape.vocabulary);
  const auto read = [&](shears_conversation* conversation, size_t first, size_t end) {
    succeeds(shears_feed_tokens, conversation, &tokens[first], end - first);
    return logits_of(conversation);
  };
  const std::vector<float> at_900 = read(api.second, 0, 900);
  read(api.first, 0, 1024);
  succeeds(shears_rewind, api.first, 900);
  CHECK(tokens_read_by(api.first, [&] { CHECK(logits_of(api.first) == at_900); }) == 1);
  CHECK(read(api.first, 900, 1600) == read(api.second, 900, 1600));

  succeeds(shears_rewind, api.first, 900);
  succeeds(shears_set_read_limit, api.first, 1);
  const float* logits = nullptr;
  CHECK(shears_logits(api.first, &logits, nullptr) == SHEARS_PAUSED);
  CHECK(statistics_of(api.first).position == options.chunk);
  succeeds(shears_set_read_limit, api.first, 0);
  load(api.second, state_of(api.first));
  CHECK(logits_of(api.second) == at_900);
}

TEST_CASE_FIXTURE(ApiModel,
                  "going back further than the history reaches is refused, and changes nothing") {
  const ApiEngine api(model, with_history(SHEARS_CHECKPOINT, 200));
  const Script script = {
      {SHEARS_USER, prose(600)}, {SHEARS_ASSISTANT, "Yes."}, {SHEARS_USER, "And?"}};
  const std::vector<float> expected = fresh_reply_to(api.first, script);
  const std::string before = state_of(api.first);
  const uint64_t turn = start_of_last(api.first, SHEARS_USER);
  const uint64_t reply = start_of_last(api.first, SHEARS_ASSISTANT, turn);
  uint64_t position = 0;
  shears_history_token token;
  fails(SHEARS_BEYOND_HISTORY, "no such turn", shears_find_turn, api.first, SHEARS_USER, turn,
        &position);
  fails(SHEARS_BEYOND_HISTORY, "the history starts at position", shears_get_history, api.first, 5,
        &token, 1);
  fails(SHEARS_BEYOND_HISTORY, "no longer in the history", shears_rewind, api.first, 5);
  fails(SHEARS_BEYOND_HISTORY, "needs the history from token 0", shears_rewind, api.first, reply);
  fails(SHEARS_BAD_ARGUMENT, "it must start a turn", shears_rewind, api.first, turn + 1);
  fails(SHEARS_BAD_ARGUMENT, "the conversation has", shears_rewind, api.first, 9999);
  CHECK(state_of(api.first) == before);
  succeeds(shears_rewind, api.first, turn);
  CHECK(reply_to(api.first, std::span(script).last(1)) == expected);
  fails(SHEARS_BEYOND_HISTORY, "keeps no history", shears_rewind, ApiEngine(model).first, 0);
}

// ---- The plan

TEST_CASE_FIXTURE(ApiModel,
                  "the resolver gives a history, and under a limit drops the checkpoint first") {
  const auto plan_for = [&](size_t workload, uint64_t memory, size_t flags = 0) {
    auto wishes = sized<shears_wishes>();
    wishes.workload = workload;
    wishes.memory_bytes = memory;
    wishes.flags = flags;
    auto options = sized<shears_engine_options>();
    options.budget = 128;
    auto resolution = sized<shears_resolution>();
    succeeds(shears_engine_resolve, model, &wishes, &options, &resolution);
    auto plan = sized<shears_plan>();
    succeeds(shears_engine_plan, model, &options, &plan);
    return std::pair(plan, resolution);
  };
  auto zeroed = sized<shears_plan>();
  succeeds(shears_engine_plan, model, nullptr, &zeroed);
  CHECK(zeroed.history_bytes + zeroed.checkpoint_bytes == 0);
  CHECK(plan_for(SHEARS_FOR_LINES, 0).first.history_bytes == 0);
  CHECK(plan_for(SHEARS_FOR_PROMPT, 0).first.checkpoint_bytes == 0);
  CHECK(plan_for(SHEARS_FOR_CHAT, 0, SHEARS_NO_HISTORY).first.history_bytes == 0);

  const auto [ample, stated] = plan_for(SHEARS_FOR_CHAT, 0);
  CHECK(ample.history_bytes == 4 * SHEARS_DEFAULT_HISTORY);
  CHECK(ample.checkpoint_bytes > ample.kv_bytes);
  CHECK(plan_for(SHEARS_FOR_CHAT, stated.memory_bytes).first.block_bytes == ample.block_bytes);
  const shears_plan tight = plan_for(SHEARS_FOR_CHAT, stated.memory_bytes - 1).first;
  CHECK(tight.checkpoint_bytes == 0);
  CHECK(tight.kv_bytes == ample.kv_bytes);
  CHECK(tight.history_bytes == ample.history_bytes);
  const auto [least, notes] = plan_for(SHEARS_FOR_CHAT, stated.memory_bytes - ample.history_bytes);
  CHECK(least.history_bytes == 0);
  CHECK((notes.notes & SHEARS_NOTE_NO_HISTORY) != 0);
}

}  // namespace
}  // namespace shears
