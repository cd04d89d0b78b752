// Hands out the spans of one block, or only adds up their sizes.
//
// Each part of the runtime has one layout function that takes its spans from an arena. It runs
// twice: on a measuring arena, which yields the plan, and then on the real block.
//
// Under ASan a poisoned gap follows each span, so that an overrun into the next one is caught.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include "runtime/base/assert.h"
#include "runtime/base/checked.h"

#if defined(__SANITIZE_ADDRESS__)
#define SHEARS_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SHEARS_ASAN
#endif
#endif

namespace shears {

// What a span is for, as the plan reports it.
enum class Category : uint8_t {
  weights,
  tokenizer,
  activations,
  scratch,
  text,
  kv,
  sampling,
  profile,
  history,
  checkpoint,
  recurrent
};
inline constexpr size_t kCategories = 11;

class Arena {
 public:
  // Spans start on cache lines, so that no two threads share one by accident.
  static constexpr size_t kAlignment = 64;
#ifdef SHEARS_ASAN
  static constexpr size_t kGap = kAlignment;
#else
  static constexpr size_t kGap = 0;
#endif

  // A measuring arena: every span that it returns is empty.
  Arena() = default;
  // `block` is aligned to kAlignment, and as large as the same layout measured.
  explicit Arena(std::span<std::byte> block) : block_(block) {
    SHEARS_ASSERT(reinterpret_cast<uintptr_t>(block.data()) % kAlignment == 0);
  }

  // Later spans count toward `category`.
  Arena& charge_to(Category category) {
    category_ = category;
    return *this;
  }

  // Room for `count` elements, whose contents are unspecified.
  template <class T>
  std::span<T> take(Checked count) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= kAlignment);
    std::byte* bytes = take_bytes(count * sizeof(T));
    if (bytes == nullptr) return {};
    return {reinterpret_cast<T*>(bytes), static_cast<size_t>(count.value())};
  }

  // A table whose element i is `layout(i)`, for parts that take spans of their own.
  template <class T, class Layout>
  std::span<T> take_each(size_t count, Layout layout) {
    const std::span<T> table = take<T>(count);
    for (size_t i = 0; i < count; ++i) {
      if (table.empty()) {
        layout(i);
      } else {
        new (&table[i]) T(layout(i));
      }
    }
    return table;
  }

  // All that was taken since used() was `start`.
  std::span<std::byte> since(Checked start) const;

  Checked used() const { return used_; }
  Checked used(Category category) const { return by_category_[static_cast<size_t>(category)]; }

 private:
  void charge(Category category, Checked bytes);
  std::byte* take_bytes(Checked bytes);

  std::span<std::byte> block_;
  Category category_ = Category::scratch;
  Checked used_;
  std::array<Checked, kCategories> by_category_{};
};

// For bytes that hold several spans, such as those of Arena::since(). ASan lets these cross gaps.
void copy_spans(std::span<const std::byte> from, std::span<std::byte> to);
void fill_spans(std::span<std::byte> spans, std::byte value);

// When it ends, the block's owner may use the gaps again.
class GapGuard {
 public:
  GapGuard() = default;
  explicit GapGuard(std::span<std::byte> block) : block_(block) {}
  GapGuard(GapGuard&& other) noexcept : block_(std::exchange(other.block_, {})) {}
  GapGuard& operator=(GapGuard&& other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~GapGuard();  // NOLINT(performance-trivially-destructible): under ASan it has work.

 private:
  std::span<std::byte> block_;
};

}  // namespace shears
