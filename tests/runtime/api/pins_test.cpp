// Late pins. What the model then computes is held to the naive decoder in decode/families_test.cpp.
#include "runtime/api/boundary.h"
#include "tests/runtime/api/replies.h"
#include "tests/support/state_bytes.h"
#include "tests/support/tiny_model.h"

namespace shears {
namespace {

// The keys and values of the pinned slots, in every head that has pins.
std::vector<float> pinned_vectors(const shears_conversation* conversation) {
  const Cache& cache = from_handle(conversation)->sequence().cache();
  std::vector<float> all;
  for (const Head& head : cache.heads()) {
    const Bank& bank = head.precise;
    SlotRecord record(bank);
    std::vector<float> vectors(2 * bank.head_size());
    for (size_t slot = 0; slot < cache.pinned_in(head); ++slot) {
      REQUIRE(bank.is_live(slot));
      record.take_from(bank, slot);
      record.decode_key(vectors.data());
      record.decode_value(&vectors[bank.head_size()]);
      all.insert(all.end(), vectors.begin(), vectors.end());
    }
  }
  return all;
}

shears_engine_options options_to_pin() {
  shears_engine_options options = small_options();
  options.budget = 144;
  options.pinned_tokens = 60;
  return options;
}

// After a reset, a chat is as one that had the pins from its start.
void check_pins_last(const shears_model* model, const shears_engine_options& options) {
  const ApiEngine api(model, options);
  const std::string system(27, 'x');  // With its markup, more than the least slots of a head.
  say(api.first, SHEARS_SYSTEM, system);
  const shears_token question[] = {90, 80, 70};
  succeeds(shears_add_question_tokens, api.first, question, std::size(question));
  for (const char* fact : {"a", "b"}) {
    say(api.first, SHEARS_USER, prose(210));
    pin(api.first, fact);
  }
  const std::vector<float> pinned = pinned_vectors(api.first);
  say(api.first, SHEARS_USER, prose(900));
  logits_of(api.first);
  CHECK(statistics_of(api.first).evicted > 700);
  CHECK(pinned_vectors(api.first) == pinned);

  say(api.second, SHEARS_SYSTEM, system);
  for (const char* fact : {"a", "b"}) say(api.second, SHEARS_SYSTEM, fact);
  say(api.second, SHEARS_USER, "c");
  const uint64_t pins = statistics_of(api.first).pinned;
  for (int resets = 0; resets < 2; ++resets) {
    succeeds(shears_reset, api.first);
    CHECK(statistics_of(api.first).position == pins);
    CHECK(statistics_of(api.first).pinned == pins);
    say(api.first, SHEARS_USER, "c");
    CHECK(logits_of(api.first) == logits_of(api.second));
  }
  succeeds(shears_clear, api.first);
  CHECK(statistics_of(api.first).pinned == 0);
}

TEST_CASE_FIXTURE(ApiModel, "no policy touches a late pin, and a reset keeps it") {
  size_t turn = 0;
  for (const char* policy : {"scissorhands", "paper", "window", "h2o", "keydiff"}) {
    CAPTURE(std::string(policy));
    shears_engine_options options = options_to_pin();
    options.policy = policy;
    options.key_type = options.value_type = kSlotFormats[turn++].name;
    check_pins_last(model, options);
  }
}

TEST_CASE_FIXTURE(ApiModel, "a pool gives pins their room when they come, and sets none aside") {
  shears_engine_options options = options_to_pin();
  check_pins_last(model, options);
  const ApiEngine roomy(model, options);
  options.pinned_tokens = 1;
  check_pins_last(model, options);
  const ApiEngine plain(model, options);
  for (shears_conversation* conversation : {roomy.first, plain.first})
    feed(conversation, prose(700));
  CHECK(logits_of(roomy.first) == logits_of(plain.first));
}

TEST_CASE_FIXTURE(ApiModel, "an engine that pins what fits takes a system turn of any length") {
  shears_engine_options options = small_options();
  options.budget = 128;
  options.flags = SHEARS_PIN_WHAT_FITS;
  constexpr size_t kRoom = (128 - 26) * 3 / 4;
  for (const size_t length : {40, 80, 900}) {
    std::vector<float> expected;
    for (const size_t chunk : {5, 300}) {
      options.chunk = chunk;
      const ApiEngine api(model, options);
      say(api.first, SHEARS_SYSTEM, std::string(length, 'x'));
      say(api.first, SHEARS_USER, prose(300));
      const std::vector<float> logits = logits_of(api.first);
      const shears_statistics now = statistics_of(api.first);
      CHECK(now.pinned == std::min<uint64_t>(now.pinned + now.unpinned_tokens, kRoom));
      CHECK(now.pinned + now.unpinned_tokens - length < 16);
      CHECK((now.unpinned_tokens == 0) == (length == 40));
      CHECK((expected.empty() || logits == expected));
      expected = logits;
    }
  }
}

TEST_CASE("a caller's system prompt is kept near, and the model's own is not, in a state too") {
  Shape shape = kTinyShape;
  shape.trained_context = 1024;
  const ApiModel tiny(TinyModel({.shape = shape}));
  shears_engine_options options = fixed_heads();
  options.chat_template = "llama3.1";  // It writes a system turn without being given one.
  options.budget = 256;
  options.pinned_tokens = 200;
  const ApiEngine api(tiny.model, options);
  const auto logits_after = [&](shears_conversation* conversation, size_t bytes) {
    feed(conversation, prose(bytes));
    return logits_of(conversation);
  };
  // Asking for pins that are there already changes only how near they are kept.
  for (const size_t bytes : {100, 1200}) {
    succeeds(shears_clear, api.first);
    say(api.first, SHEARS_USER);
    REQUIRE(statistics_of(api.first).pinned > 4);
    const std::string own = state_of(api.first);
    load(api.second, own);
    succeeds(shears_pin, api.second, 4);
    const std::vector<float> expected = logits_after(api.first, bytes);
    CHECK((logits_after(api.second, bytes) == expected) == (bytes == 100));
    CHECK((statistics_of(api.first).position > 512) == (bytes > 100));
    for (const std::string& state : {own, as_version_1(own)}) {
      load(api.second, state);
      CHECK(logits_after(api.second, bytes) == expected);
    }
  }
}

TEST_CASE("nor is one lost where a head with a window has fewer slots than there are pins") {
  TinyOptions family = tiny_family(kGemma3);
  family.shape.window = 100;
  const ApiModel tiny{TinyModel(family)};
  const MadeProfile made(*from_handle(tiny.model), made_errors({0.01F, 0.01F, 9, 9}, {256}));
  shears_engine_options options = options_to_pin();
  options.budget = 96;
  options.policy = "h2o";  // Its heads are fixed, and share by the profile.
  options.profile = made.file.data();
  options.profile_size = made.file.size();
  auto plan = sized<shears_plan>();
  succeeds(shears_engine_plan, tiny.model, &options, &plan);
  CHECK(plan.lossless_tokens == 32);
  check_pins_last(tiny.model, options);
}

TEST_CASE_FIXTURE(ApiModel, "pins fill the plan's room exactly, and a refusal changes nothing") {
  shears_engine_options options = small_options();
  options.chat_template = "raw";  // A turn ends with one token, and an x is one.
  auto plan = sized<shears_plan>();
  succeeds(shears_engine_plan, model, &options, &plan);
  const ApiEngine api(model, options);
  feed(api.first, prose(200));
  reply_of(api.first, 3);
  auto piece = sized<shears_piece>();
  succeeds(shears_generate, api.first, &piece);

  const std::string before = state_of(api.first);
  const std::string longest(plan.pinnable_tokens - 4 - 1, 'x');
  for (const std::string& text : {longest + "x", prose(50000)}) {
    fails(SHEARS_CANNOT_PIN, "can pin at most", shears_pin_text, api.first, text.data(),
          text.size(), 0);
  }
  fails(SHEARS_BAD_ARGUMENT, "is empty", shears_pin_text, api.first, "", 0, 0);
  shears_cancel(api.first);
  fails(SHEARS_CANCELLED, "cancelled", shears_pin_text, api.first, "x", 1, 0);
  shears_resume(api.first);
  CHECK((state_of(api.first) == before));

  pin(api.first, longest);
  const std::string full = state_of(api.first);
  fails(SHEARS_CANNOT_PIN, "can pin at most", shears_pin_text, api.first, "x", 1, 0);
  fails(SHEARS_CANNOT_PIN, "a later text is pinned", shears_pin, api.first, 5);
  CHECK((state_of(api.first) == full));

  const std::vector<float> pinned = pinned_vectors(api.first);
  succeeds(shears_copy, api.second, api.first);
  feed(api.second, prose(400));
  logits_of(api.second);
  CHECK(pinned_vectors(api.second) == pinned);
}

}  // namespace
}  // namespace shears
