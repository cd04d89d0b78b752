#include <tuple>
#include <utility>

#include "tests/runtime/api/replies.h"
#include "tests/support/skip.h"

namespace shears {
namespace {

struct Resolved {
  Resolved(const shears_model* model, const shears_wishes& wishes, shears_engine_options given)
      : options(given) {
    shears_engine_resolve(model, &wishes, &options, &resolution, &error);
    if (error.code == SHEARS_OK) succeeds(shears_engine_plan, model, &options, &plan);
  }

  bool has(size_t note) const { return (resolution.notes & note) != 0; }
  auto cache() const {
    return std::tuple(plan.kv_bytes, plan.mean_slots, plan.lossless_tokens, plan.pinnable_tokens);
  }

  shears_engine_options options;
  shears_resolution resolution = sized<shears_resolution>();
  shears_plan plan = sized<shears_plan>();
  shears_error error{};
};

shears_engine_options options_with(size_t threads, size_t chunk = 0, size_t budget = 0) {
  auto options = sized<shears_engine_options>();
  options.threads = threads;
  options.chunk = chunk;
  options.budget = budget;
  return options;
}

TinyModel long_tiny_model() {
  Shape shape = kTinyShape;
  shape.trained_context = 32768;
  return TinyModel({.shape = shape});
}

TEST_CASE("resolved options have room for exactly the system turn and the questions") {
  const ApiModel tiny;
  const char* const questions[] = {"Who?", "And why did it go?"};
  auto wishes = sized<shears_wishes>();
  wishes.system_prompt = "Be brief, and say no more than you know.";
  wishes.questions = questions;
  wishes.question_count = 2;
  const Resolved resolved(tiny.model, wishes, options_with(1, 0, 128));
  REQUIRE(resolved.error.code == SHEARS_OK);
  CHECK(resolved.options.pinned_tokens == resolved.resolution.system_tokens);
  CHECK_FALSE(resolved.has(SHEARS_NOTE_UNSTEERED));

  const ApiEngine made(tiny.model, resolved.options);
  say(made.first, SHEARS_SYSTEM, wishes.system_prompt);
  say(made.first, SHEARS_USER);
  CHECK(statistics_of(made.first).pinned == resolved.resolution.system_tokens);
  for (const char* question : questions) {
    succeeds(shears_add_question, made.first, question, SHEARS_TERMINATED, 0);
  }
  const shears_token one_more = 5;
  CHECK(shears_add_question_tokens(made.first, &one_more, 1, nullptr) != SHEARS_OK);

  wishes.flags = SHEARS_ASK_AFTER;
  const Resolved after(tiny.model, wishes, options_with(1, 0, 128));
  CHECK(after.options.question_tokens == 0);
  CHECK(after.resolution.longest_question == resolved.resolution.longest_question);
  CHECK(after.has(SHEARS_NOTE_UNSTEERED));
}

TEST_CASE("under a limit on memory, no threads or chunk change the cache or pass the limit" *
          doctest::skip(lacks_threads())) {
  const ApiModel tiny(long_tiny_model());
  for (const size_t workload : {SHEARS_FOR_PROMPT, SHEARS_FOR_CHAT, SHEARS_FOR_SERVER}) {
    auto wishes = sized<shears_wishes>();
    wishes.workload = workload;
    wishes.memory_bytes = 1;
    const Resolved refused(tiny.model, wishes, options_with(4));
    REQUIRE(refused.error.code == SHEARS_OUT_OF_MEMORY);
    size_t last_kv_bytes = 0;
    for (const uint64_t more : {0, 100'000, 1'000'000}) {
      wishes.memory_bytes = refused.resolution.min_memory_bytes + more;
      const Resolved usual(tiny.model, wishes, options_with(4));
      REQUIRE(usual.error.code == SHEARS_OK);
      CHECK_FALSE(usual.has(SHEARS_NOTE_SLOWED));
      CHECK(usual.plan.kv_bytes > std::exchange(last_kv_bytes, usual.plan.kv_bytes));
      for (const auto& [threads, chunk] : {std::pair{1, 1}, {2, 64}, {1, 4096}, {64, 0}}) {
        const Resolved other(tiny.model, wishes, options_with(threads, chunk));
        REQUIRE(other.error.code == SHEARS_OK);
        CHECK(other.cache() == usual.cache());
        CHECK(other.resolution.memory_bytes <= wishes.memory_bytes);
        CHECK(other.has(SHEARS_NOTE_SLOWED) == (threads == 64 || chunk == 4096));
      }
    }
  }
}

TEST_CASE("a limit that is too small is refused with the least that would do" *
          doctest::skip(lacks_threads())) {
  const ApiModel tiny;
  shears_engine_options given = options_with(4);
  given.conversations = 3;
  given.flags = SHEARS_DRAFT;
  for (const auto& [limit, least] :
       {std::pair{&shears_wishes::memory_bytes, &shears_resolution::min_memory_bytes},
        std::pair{&shears_wishes::kv_bytes, &shears_resolution::min_kv_bytes}}) {
    auto wishes = sized<shears_wishes>();
    wishes.*limit = 100;
    const Resolved refused(tiny.model, wishes, given);
    CHECK(refused.error.code == SHEARS_OUT_OF_MEMORY);
    CHECK(refused.options.pinned_tokens == 0);
    wishes.*limit = refused.resolution.*least;
    CHECK(Resolved(tiny.model, wishes, given).plan.mean_slots == SHEARS_MIN_BUDGET);
    wishes.*limit -= 1;
    CHECK(Resolved(tiny.model, wishes, given).error.code == SHEARS_OUT_OF_MEMORY);
  }
}

TEST_CASE("drafts that the options do not ask for give way to a limit, and to the wishes" *
          doctest::skip(lacks_threads())) {
  const ApiModel tiny;
  const auto drafts = [&](const shears_wishes& wishes) {
    const Resolved resolved(tiny.model, wishes, options_with(4));
    REQUIRE(resolved.error.code == SHEARS_OK);
    return (resolved.options.flags & SHEARS_DRAFT) != 0;
  };
  auto wishes = sized<shears_wishes>();
  CHECK(drafts(wishes));
  wishes.memory_bytes = 1;
  wishes.memory_bytes = Resolved(tiny.model, wishes, options_with(4)).resolution.min_memory_bytes;
  CHECK(drafts(wishes));
  --wishes.memory_bytes;
  CHECK_FALSE(drafts(wishes));
  wishes.memory_bytes = 0;
  wishes.flags = SHEARS_NO_DRAFT;
  CHECK_FALSE(drafts(wishes));
}

TEST_CASE("a limit that has no room for four threads gives fewer the smallest cache, with a note" *
          doctest::skip(lacks_threads())) {
  const ApiModel tiny;
  auto wishes = sized<shears_wishes>();
  wishes.memory_bytes = 1;
  wishes.memory_bytes =
      Resolved(tiny.model, wishes, options_with(4)).resolution.min_memory_bytes - 1;
  const Resolved alone(tiny.model, wishes, options_with(1));
  CHECK(alone.plan.mean_slots == SHEARS_MIN_BUDGET);
  CHECK(alone.has(SHEARS_NOTE_SMALLEST_CACHE));
  CHECK(alone.resolution.memory_bytes <= wishes.memory_bytes);
}

TEST_CASE("a server sets no room aside for pins, but its own system prompt must fit") {
  const ApiModel tiny;
  auto wishes = sized<shears_wishes>();
  wishes.workload = SHEARS_FOR_SERVER;
  wishes.system_prompt = "Be brief.";
  const Resolved roomy(tiny.model, wishes, options_with(1, 0, 128));
  CHECK(roomy.options.pinned_tokens == roomy.resolution.system_tokens);
  CHECK((roomy.options.flags & SHEARS_PIN_WHAT_FITS) != 0);
  const Resolved tight(tiny.model, wishes, options_with(1, 0, 48));
  CHECK(tight.options.pinned_tokens == tight.resolution.system_tokens);

  const std::string system = prose(400);
  wishes.system_prompt = system.c_str();
  CHECK(Resolved(tiny.model, wishes, options_with(1, 0, 48)).error.code == SHEARS_CANNOT_PIN);
}

TEST_CASE("what this machine has no room for is refused, unless the caller says not to look") {
  const ApiModel tiny;
  auto wishes = sized<shears_wishes>();
  wishes.buffer_bytes = uint64_t{1} << 50;
  shears_engine_options given = options_with(1);
  const Resolved refused(tiny.model, wishes, given);
  CHECK(refused.error.code == SHEARS_OUT_OF_MEMORY);
  CHECK(refused.has(SHEARS_NOTE_NO_ROOM));
  given.flags = SHEARS_NO_MEMORY_CHECK;
  CHECK(Resolved(tiny.model, wishes, given).error.code == SHEARS_OK);
}

TEST_CASE("wishes that make no sense are refused by name") {
  const ApiModel tiny;
  const auto refuses = [&](const char* message, auto change) {
    auto wishes = sized<shears_wishes>();
    shears_engine_options options = options_with(1);
    change(wishes, options);
    fails(SHEARS_BAD_ARGUMENT, message, shears_engine_resolve, tiny.model, &wishes, &options,
          nullptr);
  };
  refuses("workload", [](auto& wishes, auto&) { wishes.workload = 4; });
  refuses("flags", [](auto& wishes, auto&) { wishes.flags = 1024; });
  refuses("questions is NULL", [](auto& wishes, auto&) { wishes.question_count = 1; });
  refuses("33 questions", [](auto& wishes, auto&) { wishes.question_count = 33; });
  refuses("budget", [](auto&, auto& options) { options.budget = 31; });
  refuses("threads", [](auto&, auto& options) { options.threads = 257; });
  refuses("sizeof", [](auto&, auto& options) { options.size = 3 * sizeof(size_t); });
  fails(SHEARS_BAD_ARGUMENT, "options is NULL", shears_engine_resolve, tiny.model, nullptr, nullptr,
        nullptr);
}

TEST_CASE("each name that is listed for an option is taken by it") {
  const ApiModel tiny;
  using Options = shears_engine_options;
  for (const auto& [option, field] :
       {std::pair{"policy", &Options::policy}, std::pair{"key_type", &Options::key_type},
        std::pair{"value_type", &Options::value_type}, std::pair{"isa", &Options::isa},
        std::pair{"chat_template", &Options::chat_template}}) {
    CHECK(shears_option_name(option, 0) != nullptr);
    Options options = options_with(1);
    for (size_t i = 0; (options.*field = shears_option_name(option, i)) != nullptr; ++i) {
      CHECK(Resolved(tiny.model, sized<shears_wishes>(), options).error.code == SHEARS_OK);
    }
  }
  CHECK(shears_option_name("budget", 0) == nullptr);
}

TEST_CASE("under a read limit no call reads more than a chunk or two, and no result changes") {
  const ApiModel tiny;
  const ApiEngine made(tiny.model);
  const std::string text = prose(20'000) + std::string(2000, 'x');  // It ends in one long word.
  say(made.first, SHEARS_USER, text);
  say(made.first, SHEARS_ASSISTANT);

  succeeds(shears_set_read_limit, made.second, 1);
  size_t pauses = 0;
  const auto until_done = [&](auto attempt_it) {
    for (shears_code code = SHEARS_PAUSED; code == SHEARS_PAUSED; pauses += code == SHEARS_PAUSED) {
      const uint64_t before = statistics_of(made.second).position;
      code = attempt_it();
      REQUIRE((code == SHEARS_OK || code == SHEARS_PAUSED));
      // Markup is never cut, and may fill a second chunk.
      REQUIRE(statistics_of(made.second).position - before <= 2 * small_options().chunk);
    }
  };
  const float* logits = nullptr;
  until_done([&] { return shears_begin_turn(made.second, SHEARS_USER, nullptr); });
  until_done([&] {
    const std::string rest = text.substr(to_size(statistics_of(made.second).fed_bytes));
    return shears_feed_text(made.second, rest.data(), rest.size(), 0, nullptr);
  });
  until_done([&] { return shears_read_ahead(made.second, nullptr); });
  until_done([&] { return shears_begin_turn(made.second, SHEARS_ASSISTANT, nullptr); });
  until_done([&] { return shears_logits(made.second, &logits, nullptr); });
  CHECK(pauses > 100);
  CHECK(logits_of(made.second) == logits_of(made.first));
}

}  // namespace
}  // namespace shears
