#include "runtime/base/arena.h"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

namespace shears {
namespace {

struct Part {
  std::span<float> values;
};

std::span<Part> layout(Arena& arena) {
  arena.charge_to(Category::kv);
  return arena.take_each<Part>(3, [&](size_t i) { return Part{arena.take<float>(10 * i + 1)}; });
}

constexpr size_t kLayoutBytes = 320 + 4 * Arena::kGap;

TEST_CASE("a layout fills exactly the block that it measured") {
  Arena measuring;
  CHECK(layout(measuring).empty());
  REQUIRE(measuring.used().value() == kLayoutBytes);
  CHECK(measuring.used(Category::kv).value() == 64 + 64 + 64 + 128);
  CHECK(measuring.used(Category::weights).value() == 0);

  alignas(Arena::kAlignment) std::array<std::byte, kLayoutBytes> block{};
  const GapGuard gaps(block);
  Arena arena(block);
  const std::span<Part> parts = layout(arena);
  REQUIRE(parts.size() == 3);
  CHECK(parts[2].values.size() == 21);
  CHECK(static_cast<void*>(parts[2].values.data()) == &block[192 + 3 * Arena::kGap]);
  CHECK(arena.take<char>(1).empty());
}

#ifdef SHEARS_ASAN
bool is_caught(std::byte* place) {
  const pid_t child = fork();
  if (child == 0) {
    close(STDERR_FILENO);
    *static_cast<volatile std::byte*>(place) = std::byte{1};
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return status != 0;
}

TEST_CASE("ASan catches a write one byte outside a span, until the block is given back") {
  alignas(Arena::kAlignment) std::array<std::byte, 512> block{};
  {
    const GapGuard gaps(block);
    Arena arena(block);
    const std::span<std::byte> full = arena.take<std::byte>(64);
    const std::span<std::byte> odd = arena.take<std::byte>(13);
    fill_spans(arena.since(0), std::byte{7});
    CHECK(odd.back() == std::byte{7});
    CHECK_FALSE(is_caught(&full.back()));
    CHECK(is_caught(&full.back() + 1));
    CHECK(is_caught(odd.data() - 1));
    CHECK(is_caught(&odd.back() + 1));
  }
  CHECK_FALSE(is_caught(&block[64]));
}
#endif

TEST_CASE("an overflow survives the rest of a formula") {
  const Checked huge = Checked(1ULL << 40) * (1ULL << 40);
  CHECK(huge.overflowed());
  CHECK((huge * 0).overflowed());
  CHECK((huge + 1).overflowed());
  CHECK(Checked(UINT64_MAX - 3).rounded_up(64).overflowed());
  CHECK_FALSE(huge.at_most(UINT64_MAX));
  CHECK((Checked(5) * 13 + 1).rounded_up(64).value() == 128);
}

}  // namespace
}  // namespace shears
