// Hands out the spans of one block, or only adds up their sizes.
//
// Each part of the runtime has one layout function that takes its spans from an arena. It runs
// twice: on a measuring arena, which yields the plan, and then on the real block.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <type_traits>

#include "runtime/base/checked.h"

namespace shears {

// What a span is for, as the plan reports it.
enum class Category : uint8_t { weights, tokenizer, activations, scratch, text, kv, sampling };
inline constexpr size_t kCategories = 7;

class Arena {
 public:
  // Spans start on cache lines, so that no two threads share one by accident.
  static constexpr size_t kAlignment = 64;

  // A measuring arena: every span that it returns is empty.
  Arena() = default;
  // `block` is aligned to kAlignment, and as large as the same layout measured.
  explicit Arena(std::span<std::byte> block) : block_(block) {}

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
  std::byte* take_bytes(Checked bytes);

  std::span<std::byte> block_;
  Category category_ = Category::scratch;
  Checked used_;
  std::array<Checked, kCategories> by_category_{};
};

}  // namespace shears
