#include "runtime/cache/budget.h"

#include <doctest/doctest.h>

#include "runtime/base/limits.h"
#include "runtime/cache/cache.h"
#include "tests/support/numbers.h"
#include "tests/support/tiny_model.h"

namespace shears {
namespace {

size_t slots_for(const CacheOptions& options, size_t trained_context) {
  Shape shape = kTinyShape;
  shape.trained_context = trained_context;
  const Result<Budget> budget = Budget::split(shape, options);
  return budget.ok() ? budget->slots(1, 1) : 0;
}

TEST_CASE("the default budget is never the trained length of a long model") {
  CHECK(slots_for({}, 131072) == 1024);
  CHECK(slots_for({}, 512) == 512);
}

TEST_CASE("a budget is a bound for a policy that evicts, and a promise for one that does not") {
  CHECK(slots_for({.budget = 410}, 8192) == 400);
  CHECK(slots_for({.budget = 9000}, 8200) == 8192);
  CHECK(slots_for({.budget = 100'000}, 131072) == limits::kReach);
  CHECK(slots_for({.budget = 410, .policy = find_policy("none")}, 8192) == 416);
  CHECK(slots_for({.budget = 9008, .policy = find_policy("none")}, 8192) == 9008);
}

TEST_CASE("budgets outside the limits, and pins that leave no room, are refused") {
  CHECK(slots_for({.budget = 31}, 8192) == 0);
  CHECK(slots_for({.budget = limits::kBudget + 1}, 8192) == 0);
  CHECK(slots_for({.budget = 128, .max_pinned = 102}, 8192) == 128);
  CHECK(slots_for({.budget = 128, .max_pinned = 103}, 8192) == 0);
  CHECK(slots_for({.horizon = 31}, 8192) == 0);
}

TEST_CASE("the least budget has room for each policy's own pins") {
  for (const Policy& policy : policies()) CHECK(policy.pinnable(kMinBudget) >= policy.sinks);
}

// Two layers of two heads.
struct Heads {
  static Shape long_shape() {
    Shape shape = kTinyShape;
    shape.head_size = 64;
    shape.trained_context = 32768;
    return shape;
  }

  std::vector<size_t> slots(const CacheOptions& options) const {
    const Budget budget = unwrap(Budget::split(shape, options));
    return {budget.slots(0, 0), budget.slots(0, 1), budget.slots(1, 0), budget.slots(1, 1)};
  }
  uint64_t bytes(const CacheOptions& options) const {
    Arena arena;
    const Budget budget = unwrap(Budget::split(shape, options));
    const Cache cache(arena.charge_to(Category::kv), shape, budget);
    CHECK(budget.bytes() == arena.used(Category::kv).value());
    return budget.bytes();
  }
  std::string types(const CacheOptions& options, size_t head = 0) const {
    const BankLayout layout = unwrap(Budget::split(shape, options)).layout(head / 2, head % 2);
    return std::string(format_of(layout.key_type).name) + "/" + format_of(layout.value_type).name;
  }

  Shape shape = long_shape();
  std::vector<std::byte> file = TinyModel({.shape = shape}).bytes();
  Model model = unwrap(Model::view(file));
};

using Slots = std::vector<size_t>;

TEST_CASE_FIXTURE(Heads, "slots go where they remove the most error, after room for the pins") {
  const MadeProfile made(model, made_errors({1, 2, 4, 8}, {2048}));
  CHECK(slots({.budget = 240, .profile = made.profile}) == Slots{64, 128, 256, 512});
  CHECK(slots({.budget = 288, .max_pinned = 54, .profile = made.profile}) ==
        Slots{112, 176, 304, 560});
  CHECK(slots({.budget = 32, .profile = made.profile}) == Slots(4, 32));
  CHECK(slots({.budget = 32768, .profile = made.profile}) == Slots(4, 32768));
}

TEST_CASE_FIXTURE(Heads, "the horizon chooses the curves, and bounds every head") {
  ProfileData data = made_errors({1, 1, 1, 100}, {2048});
  data.curves.merge(made_errors({100, 1, 1, 1}, {512, 8192}).curves);
  const MadeProfile made(model, data);
  CHECK(slots({.budget = 128, .profile = made.profile})[3] == 416);
  CHECK(slots({.budget = 784, .profile = made.profile})[3] == 2048);
  CHECK(slots({.budget = 1024, .profile = made.profile})[0] > 3500);
  CHECK(slots({.budget = 200, .profile = made.profile, .horizon = 300})[0] == 304);
  CHECK(slots({.budget = 400, .profile = made.profile, .horizon = 300}) == Slots(4, 400));
  // Beyond what was measured.
  CHECK(slots({.budget = 8000, .profile = made.profile})[0] == 20800);
}

TEST_CASE_FIXTURE(Heads,
                  "a horizon that was not measured shares as the measured one does, to scale") {
  const MadeProfile made(model, made_errors({1, 2, 4, 8}, {2048}));
  CHECK(slots({.budget = 120, .profile = made.profile, .horizon = 1024}) ==
        Slots{32, 64, 128, 256});
  ProfileData data = made_errors({1, 1, 1, 1}, {2048});
  data.rounding.assign(4, {0.004F, 0.004F});
  const MadeProfile rounding(model, data);
  CHECK(types({.kv_bytes = 400'000, .profile = rounding.profile, .horizon = 2048}) ==
        types({.kv_bytes = 100'000, .profile = rounding.profile, .horizon = 512}));
}

TEST_CASE_FIXTURE(Heads, "late gives the last layer 40% more, and the first 40% less") {
  CHECK(slots({.budget = 800, .late = true}) == Slots{480, 480, 1120, 1120});
}

TEST_CASE_FIXTURE(Heads, "a size alone chooses each head's types, unless some are given") {
  ProfileData data = made_errors({1, 1, 1, 1}, {2048});
  data.rounding = {{0, 0}, {1, 0}, {0, 1}, {0.002F, 0.002F}};
  const MadeProfile made(model, data);
  CacheOptions options{.kv_bytes = 100'000, .profile = made.profile};
  CHECK(types(options, 0) == "q4/q4");
  CHECK(types(options, 1) == "q8/q4");
  CHECK(types(options, 2) == "q4/q8");
  CHECK(types(options, 3) == "q6/q6");
  options.key_type = SlotType::f16;
  CHECK(types(options, 2) == "f16/q8");
  options.budget = 1000;
  CHECK(types(options, 0) == "f16/q8");
}

TEST_CASE_FIXTURE(Heads, "without a profile, a size takes the finest types that hold the text") {
  const auto types_for = [&](uint64_t slot_bytes) {
    return types({.kv_bytes = 4 * 1024 * slot_bytes, .horizon = 1024});
  };
  CHECK(types_for(140) == "q8/q8");
  CHECK(types_for(124) == "q8/q6");
  CHECK(types_for(108) == "q6/q6");
  CHECK(types_for(20) == "q6/q4");
}

TEST_CASE_FIXTURE(Heads,
                  "any curves keep within the bounds, and falling ones leave little unused") {
  for (size_t seed = 0; seed < 200; ++seed) {
    INFO("seed ", seed);
    Numbers numbers(seed);
    ProfileData data = made_errors({1, 1, 1, 1}, {8192});
    for (ErrorTable* table : {&data.curves[8192], &data.rounding}) {
      for (std::vector<float>& row : *table) {
        for (float& error : row) error = std::exp(-static_cast<float>(numbers.below(12)));
      }
    }
    const MadeProfile made(model, data);
    CacheOptions options{.max_pinned = numbers.below(20), .profile = made.profile};
    if (seed % 2 == 0) {
      options.budget = 48 + numbers.below(1500);
      const Slots all = slots(options);
      CHECK(all[0] + all[1] + all[2] + all[3] <= 4 * *options.budget);
    } else {
      options.kv_bytes = Budget::min_bytes(shape, options) + numbers.below(400'000);
      CHECK(bytes(options) <= *options.kv_bytes);
    }
    CHECK(unwrap(Budget::split(shape, options)).pinnable() >= options.max_pinned);
  }
  const MadeProfile made(model, made_errors({1, 3, 5, 9}, {2048}));
  const Slots all = slots({.budget = 410, .profile = made.profile});
  CHECK(all[0] + all[1] + all[2] + all[3] == 1632);
  CHECK(bytes({.kv_bytes = 150'000, .profile = made.profile}) > 148'500);
}

TEST_CASE_FIXTURE(Heads, "every size from the least up serves, and one below it is refused") {
  for (const size_t pins : {0, 200}) {
    CacheOptions options{.max_pinned = pins, .horizon = 32};
    const uint64_t start = Budget::min_bytes(shape, options);
    for (options.kv_bytes = start; options.kv_bytes < 3 * start; *options.kv_bytes += 101) {
      CHECK(bytes(options) <= *options.kv_bytes);
    }
  }
  const uint64_t min = Budget::min_bytes(shape, {});
  CHECK(bytes({.kv_bytes = min}) == min);
  CHECK(Budget::split(shape, {.kv_bytes = min - 1}).status().code() == Code::out_of_memory);
}

}  // namespace
}  // namespace shears
