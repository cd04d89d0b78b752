#include "runtime/base/arena.h"

#include <algorithm>

#ifdef SHEARS_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace shears {

#ifdef SHEARS_ASAN

namespace {

void poison(std::span<std::byte> gap) { __asan_poison_memory_region(gap.data(), gap.size()); }

// Volatile keeps the loops from becoming calls that ASan checks.
using Word [[gnu::may_alias]] = volatile uint64_t;

}  // namespace

[[gnu::no_sanitize_address]] void copy_spans(std::span<const std::byte> from,
                                             std::span<std::byte> to) {
  const auto* source = reinterpret_cast<const Word*>(from.data());
  auto* target = reinterpret_cast<Word*>(to.first(from.size()).data());
  for (size_t i = 0; i < from.size() / sizeof(Word); ++i) target[i] = source[i];
}

[[gnu::no_sanitize_address]] void fill_spans(std::span<std::byte> spans, std::byte value) {
  auto* target = reinterpret_cast<Word*>(spans.data());
  const uint64_t word = static_cast<uint8_t>(value) * (UINT64_MAX / UINT8_MAX);
  for (size_t i = 0; i < spans.size() / sizeof(Word); ++i) target[i] = word;
}

GapGuard::~GapGuard() { __asan_unpoison_memory_region(block_.data(), block_.size()); }

#else

namespace {

void poison(std::span<std::byte> /*gap*/) {}

}  // namespace

void copy_spans(std::span<const std::byte> from, std::span<std::byte> to) {
  SHEARS_ASSERT(from.size() <= to.size());
  std::ranges::copy(from, to.begin());
}

void fill_spans(std::span<std::byte> spans, std::byte value) { std::ranges::fill(spans, value); }

GapGuard::~GapGuard() = default;

#endif

std::span<std::byte> Arena::since(Checked start) const {
  SHEARS_ASSERT(start.at_most(used_.value()) || used_.overflowed());
  if (!used_.at_most(block_.size())) return {};
  return block_.first(static_cast<size_t>(used_.value()))
      .subspan(static_cast<size_t>(start.value()));
}

void Arena::charge(Category category, Checked bytes) {
  Checked& total = by_category_[static_cast<size_t>(category)];
  total = total + bytes;
  used_ = used_ + bytes;
}

std::byte* Arena::take_bytes(Checked bytes) {
  const Checked start = used_;
  charge(category_, bytes.rounded_up(kAlignment));
  // Other sizes decide things, such as a cache's slots, so they are the same with gaps as without.
  charge(Category::scratch, kGap);
  if (block_.empty() || !used_.at_most(block_.size())) return nullptr;
  poison(since(start + bytes));
  return block_.data() + start.value();
}

}  // namespace shears
