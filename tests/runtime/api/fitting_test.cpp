// A saved state in an engine with other settings.
#include <map>

#include "runtime/api/boundary.h"
#include "tests/runtime/api/replies.h"
#include "tests/support/numbers.h"
#include "tests/support/state_bytes.h"

namespace shears {
namespace {

const Cache& cache_in(const shears_conversation* conversation) {
  return from_handle(conversation)->sequence().cache();
}

void read_random(shears_conversation* conversation, Numbers& numbers, size_t count) {
  const std::vector<shears_token> tokens = numbers.tokens(count, kTinyShape.vocabulary);
  succeeds(shears_feed_tokens, conversation, tokens.data(), tokens.size());
  logits_of(conversation);
}

struct HeldToken {
  float count;
  bool voted;
};

// The tokens that a head holds and can see, by age, but for its pins and its far keys.
std::map<size_t, HeldToken> held_by(const Cache& cache, const Head& head) {
  std::map<size_t, HeldToken> held;
  Head::for_each_bank(head, [&](const Bank& bank, size_t first) {
    bank.live().for_each(bank.slots(), [&](size_t slot) {
      const size_t age = bank.age(slot, cache.position());
      if (first + slot < cache.pinned_in(head) || bank.far().has(slot)) return;
      if (age >= head.window().value_or(SIZE_MAX)) return;
      held[age] = {bank.counts().empty() ? 0 : bank.counts()[slot], bank.voted().has(slot)};
    });
  });
  return held;
}

size_t far_slots_of(const Head& head) {
  size_t count = 0;
  Head::for_each_bank(head, [&](const Bank& bank, size_t) {
    bank.far().for_each(bank.slots(), [&](size_t) { ++count; });
  });
  return count;
}

// Returns how many slots were lost.
size_t check_fitted(const Cache& before, const Cache& after, bool takes_votes) {
  size_t lost = 0;
  for (size_t i = 0; i < before.heads().size(); ++i) {
    const Head& from = before.heads()[i];
    const Head& to = after.heads()[i];
    const std::map<size_t, HeldToken> had = held_by(before, from);
    const std::map<size_t, HeldToken> has = held_by(after, to);
    CHECK(std::ranges::all_of(has, [&](const auto& token) { return had.contains(token.first); }));
    const size_t lost_far = far_slots_of(from) - far_slots_of(to);
    lost += had.size() - has.size() + lost_far;
    for (size_t slot = 0; slot < std::min<uint64_t>(after.pinned_in(to), after.position());
         ++slot) {
      CHECK((to.precise.is_live(slot) && to.precise.position(slot) == from.precise.position(slot)));
    }
    if (had.size() == has.size() && (lost_far == 0 || !takes_votes)) continue;

    // Only a full head loses anything, and it keeps its newest token.
    CHECK(has.contains(1) == had.contains(1));
    if (from.precise.has_guesses() || to.precise.has_guesses()) continue;
    CHECK(to.free_slots() < kStep);
    // Of two tokens that are neither recent nor about to expire, the one with fewer hits goes.
    const auto by_hits = [&](size_t age) {
      return age > to.slots() * 3 / 4 && age <= kTinyShape.trained_context / 2 &&
             !had.at(age).voted;
    };
    float max_lost = 0;
    float min_kept = INFINITY;
    for (const auto& [age, token] : had) {
      if (!by_hits(age)) continue;
      if (has.contains(age)) min_kept = std::min(min_kept, token.count);
      if (!has.contains(age)) max_lost = std::max(max_lost, token.count);
    }
    CHECK(max_lost <= min_kept);
  }
  return lost;
}

// It reads on until all its heads have been full, and its oldest tokens have left the reach.
void check_goes_on(const ApiEngine& api, Numbers& numbers) {
  const Cache& cache = cache_in(api.first);
  std::vector<size_t> max_live(cache.heads().size());
  size_t max_age = 0;
  for (size_t read = 0; read < 300; read += 7) {
    read_random(api.first, numbers, 7);
    for (size_t i = 0; i < max_live.size(); ++i) {
      const Head& head = cache.heads()[i];
      max_live[i] = std::max(max_live[i], head.live_slots());
      max_age = std::max(max_age, held_by(cache, head).rbegin()->first);
    }
    if (read != 21) continue;
    const std::string state = state_of(api.first);
    load(api.second, state);
    CHECK((state_of(api.second) == state));
  }
  CHECK(max_age <= kTinyShape.trained_context);
  for (size_t i = 0; i < max_live.size(); ++i) {
    if (!cache.pool().has(cache.heads()[i])) CHECK(max_live[i] + kStep >= cache.heads()[i].slots());
  }
  succeeds(shears_reset, api.first);
  read_random(api.first, numbers, 3);
}

TEST_CASE("between any two settings, a state keeps all that fits, by rank, and goes on") {
  TinyOptions long_window = tiny_family(kGemma3);
  long_window.shape.window = 70;
  const ApiModel models[] = {ApiModel(), ApiModel(TinyModel(long_window)),
                             ApiModel(TinyModel(tiny_family(kLlama)))};
  const char* policies[] = {"scissorhands", "paper",        "scissorhands", "window",
                            "h2o",          "scissorhands", "keydiff"};
  std::map<std::string, size_t> outcomes;
  for (size_t seed = 0; seed < 98; ++seed) {
    CAPTURE(seed);
    Numbers numbers(seed);
    const auto any_options = [&](size_t min_budget) {
      shears_engine_options options = small_options();
      options.chat_template = "raw";
      // From that seed on, one cache or both are pools.
      const bool pooled = seed >= 63 && (seed % 5 != 0 || numbers.below(2) == 0);
      options.policy = seed >= 63 ? nullptr : policies[seed % std::size(policies)];
      options.budget = min_budget + kStep * numbers.below(12);
      options.chunk = 1 + numbers.below(40);
      options.sharing = numbers.below(3) == 0 ? "late" : "uniform";
      options.key_type = kSlotFormats[numbers.below(kSlotTypes)].name;
      options.value_type = kSlotFormats[numbers.below(kSlotTypes)].name;
      if (pooled) options.sharing = nullptr;
      if (pooled && numbers.below(4) > 0) options.key_type = options.value_type = nullptr;
      options.pinned_tokens = min_budget > kMinBudget ? 20 : 1;
      options.question_tokens = min_budget > kMinBudget || numbers.below(4) > 0 ? 8 : 0;
      return options;
    };
    const shears_model* model = models[seed % std::size(models)].model;
    const ApiEngine from(model, any_options(80));
    const shears_token question[] = {90, 80, 70};
    succeeds(shears_add_question_tokens, from.first, question, std::size(question));
    succeeds(shears_pin, from.first, seed % 20 == 0 ? 18 : numbers.below(12));
    read_random(from.first, numbers, 1 + numbers.below(300));
    if (numbers.below(2) == 0) pin(from.first, "7");
    read_random(from.first, numbers, 1 + numbers.below(200));
    succeeds(shears_end_questions, from.first);
    const std::string state = state_of(from.first);

    shears_engine_options options = any_options(kMinBudget);
    if (seed % 10 == 0) options.budget = kMinBudget;
    const ApiEngine to(model, options);
    auto plan = sized<shears_plan>();
    succeeds(shears_engine_plan, model, &options, &plan);
    const TempFolder folder;
    write_file(folder / "state", seed % 2 == 0 || seed >= 63 ? state : as_version_1(state));
    if (cache_in(from.first).pinned() > plan.pinnable_tokens) {
      fails(SHEARS_CANNOT_PIN, "pinned tokens", shears_load_state, to.first,
            (folder / "state").c_str());
      ++outcomes["refused"];
      continue;
    }
    succeeds(shears_load_state, to.first, (folder / "state").c_str());
    const size_t lost =
        check_fitted(cache_in(from.first), cache_in(to.first), options.question_tokens > 0);
    CHECK(statistics_of(to.first).load_evicted_slots == lost);
    CHECK(logits_of(to.first) == logits_of(from.first));
    ++outcomes[lost > 0 ? "cut down" : "whole"];
    check_goes_on(to, numbers);
  }
  CHECK(outcomes["refused"] > 0);
  CHECK(outcomes["cut down"] > 10);
  CHECK(outcomes["whole"] > 10);
}

shears_engine_options raw_options(size_t budget) {
  shears_engine_options options = small_options();
  options.chat_template = "raw";
  options.budget = budget;
  return options;
}

TEST_CASE_FIXTURE(ApiModel,
                  "a state that has lost nothing goes on as if it had begun in the new cache") {
  for (const auto& [saved, loaded] : {std::pair<size_t, size_t>(64, 160), {160, 64}}) {
    const ApiEngine from(model, raw_options(saved));
    const ApiEngine to(model, raw_options(loaded));
    for (shears_conversation* conversation : {from.first, to.second}) feed(conversation, prose(30));
    load(to.first, state_of(from.first));
    for (shears_conversation* conversation : {to.first, to.second}) {
      succeeds(shears_pin, conversation, 20);
      feed(conversation, prose(500));
    }
    CHECK(logits_of(to.first) == logits_of(to.second));
  }
}

TEST_CASE_FIXTURE(
    ApiModel, "a state comes back the same from a larger cache, which cannot pin what it lacks") {
  Numbers numbers(1);
  const ApiEngine small(model, fixed_heads(raw_options(64)));
  const ApiEngine large(model, fixed_heads(raw_options(208)));
  // It knows only the 38 tokens that it could pin itself.
  read_random(small.first, numbers, 60);
  load(large.first, state_of(small.first));
  load(large.second, state_of(large.first));
  fails(SHEARS_CANNOT_PIN, "could pin only 38", shears_pin, large.second, 39);
  succeeds(shears_pin, large.second, 38);

  read_random(small.first, numbers, 61);
  const std::string state = state_of(small.first);
  load(large.first, state);
  fails(SHEARS_CANNOT_PIN, "eviction has begun", shears_pin, large.first, 10);
  load(small.second, state_of(large.first));
  CHECK((state_of(small.second) == state));
  pin(large.first, "A late pin still has room.");
}

TEST_CASE_FIXTURE(ApiModel,
                  "each slot type is recoded to each other, and fewer bits are reported") {
  const auto engine_of = [&](const SlotFormat& format) {
    shears_engine_options options = raw_options(64);
    options.key_type = options.value_type = format.name;
    return ApiEngine(model, options);
  };
  for (const SlotFormat& saved : kSlotFormats) {
    const ApiEngine from = engine_of(saved);
    Numbers numbers(1);
    read_random(from.first, numbers, 50);
    const std::string state = state_of(from.first);
    feed(from.first, "x");
    for (const SlotFormat& loaded : kSlotFormats) {
      INFO(std::string(saved.name), " to ", std::string(loaded.name));
      const ApiEngine to = engine_of(loaded);
      load(to.first, state);
      CHECK(statistics_of(to.first).load_evicted_slots == 0);
      CHECK(statistics_of(to.first).load_coarsened_slots ==
            (loaded.bits < saved.bits ? 4 * 50 : 0));
      feed(to.first, "x");
      // The one new token is rounded by each cache in its own way.
      const size_t bits = std::min<size_t>({saved.bits, loaded.bits, 11});
      CHECK(relative_error(logits_of(to.first), logits_of(from.first)) <
            std::exp2(3.0 - static_cast<double>(bits)));
    }
  }
}

TEST_CASE_FIXTURE(ApiModel, "a pool goes on to the bit from a state that was saved at any point") {
  const ApiEngine api(model, raw_options(80));
  Numbers numbers(1);
  for (const size_t tokens : {79, 1, 1, 47, 37, 91, 150}) {
    read_random(api.first, numbers, tokens);
    load(api.second, state_of(api.first));
    const ApiEngine copy(model, raw_options(80));
    load(copy.first, state_of(api.first));
    succeeds(shears_copy, api.second, api.first);
    for (shears_conversation* conversation : {copy.first, api.second})
      feed(conversation, prose(200));
    CHECK(logits_of(copy.first) == logits_of(api.second));
    CHECK((state_of(copy.first) == state_of(api.second)));
  }
}

TEST_CASE_FIXTURE(ApiModel, "coarse slots are restored for a cache that has none") {
  const ApiEngine from(model, raw_options(160));
  Numbers numbers(1);
  read_random(from.first, numbers, 180);
  REQUIRE(cache_in(from.first).heads()[0].coarse.live_slots() > 0);
  const std::string state = state_of(from.first);
  feed(from.first, "x");
  for (const char* type : {"f32", "q8"}) {
    shears_engine_options options = fixed_heads(raw_options(208));
    options.key_type = options.value_type = type;
    const ApiEngine to(model, options);
    load(to.first, state);
    CHECK(statistics_of(to.first).load_evicted_slots == 0);
    // The first slots are no longer those of the first tokens.
    CHECK(shears_pin(to.first, 20, nullptr) == SHEARS_CANNOT_PIN);
    feed(to.first, "x");
    CHECK(relative_error(logits_of(to.first), logits_of(from.first)) < 0.05);
  }
}

// The options that the resolver picks for loading `state`. A limit of 0 is no limit.
shears_engine_options resolved_for(const shears_model* model, const std::string& state,
                                   size_t budget, uint64_t kv_bytes) {
  auto wishes = sized<shears_wishes>();
  wishes.kv_bytes = kv_bytes;
  wishes.state = state.data();
  wishes.state_size = state.size();
  auto options = sized<shears_engine_options>();
  options.threads = 1;
  options.chat_template = "raw";
  options.budget = budget;
  succeeds(shears_engine_resolve, model, &wishes, &options, nullptr);
  return options;
}

TEST_CASE_FIXTURE(ApiModel,
                  "the resolver holds the state of a pool whole in no more than its bytes") {
  const shears_engine_options saved = raw_options(96);
  const ApiEngine from(model, saved);
  Numbers numbers(1);
  read_random(from.first, numbers, 400);
  const std::string state = state_of(from.first);
  auto plan = sized<shears_plan>();
  succeeds(shears_engine_plan, model, &saved, &plan);
  const size_t bytes = plan.kv_bytes / saved.conversations;
  for (const size_t limit : {bytes, bytes * 3 / 2, bytes * 3 / 4}) {
    const ApiEngine to(model, resolved_for(model, state, 0, limit));
    load(to.first, state);
    CHECK((statistics_of(to.first).load_evicted_slots == 0) == (limit >= bytes));
    CHECK(statistics_of(to.first).load_coarsened_slots == 0);
  }
}

TEST_CASE_FIXTURE(ApiModel, "the resolver holds a state whole wherever the user's limits allow") {
  shears_engine_options unequal = raw_options(128);
  unequal.sharing = "late";
  unequal.key_type = "f16";
  const ApiEngine from(model, unequal);
  Numbers numbers(1);
  const shears_token question[] = {90, 80, 70};
  succeeds(shears_add_question_tokens, from.first, question, std::size(question));
  read_random(from.first, numbers, 400);
  std::string state = state_of(from.first);
  auto plan = sized<shears_plan>();
  succeeds(shears_engine_plan, model, &unequal, &plan);
  const uint64_t saved_bytes = plan.kv_bytes / unequal.conversations;

  // Gives what was lost, and leaves the state as that engine saves it.
  const auto resume = [&](size_t budget, uint64_t kv_bytes) {
    const shears_engine_options options = resolved_for(model, state, budget, kv_bytes);
    succeeds(shears_engine_plan, model, &options, &plan);
    const ApiEngine to(model, options);
    load(to.first, state);
    state = state_of(to.first);
    return statistics_of(to.first).load_evicted_slots +
           statistics_of(to.first).load_coarsened_slots;
  };
  for (int again = 0; again < 2; ++again) {
    CHECK(resume(0, saved_bytes) == 0);
    CHECK(plan.kv_bytes <= saved_bytes);
    CHECK(resume(128, 0) == 0);
    CHECK(plan.mean_slots <= 128);
  }
  CHECK(resume(160, 0) == 0);
  CHECK(plan.mean_slots > 144);
  CHECK(resume(96, 0) > 0);
  CHECK(plan.mean_slots == 96);
}

}  // namespace
}  // namespace shears
