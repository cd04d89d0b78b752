// One part of the runtime in a block of its own, for use without an engine.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "runtime/base/arena.h"

namespace shears {

template <class Part>
class LaidOut {
 public:
  // `sizes` are the arguments of Part's constructor that follow the arena.
  template <class... Sizes>
  explicit LaidOut(const Sizes&... sizes)
      : block_(measure(sizes...) / sizeof(Line)), arena_(bytes()), part_(arena_, sizes...) {}
  LaidOut(const LaidOut&) = delete;
  LaidOut& operator=(const LaidOut&) = delete;

  Part& operator*() { return part_; }
  Part* operator->() { return &part_; }
  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(block_)); }

 private:
  struct alignas(Arena::kAlignment) Line {
    std::array<std::byte, Arena::kAlignment> bytes;
  };

  template <class... Sizes>
  static size_t measure(const Sizes&... sizes) {
    Arena measuring;
    const Part part(measuring, sizes...);
    return static_cast<size_t>(measuring.used().value());
  }

  std::vector<Line> block_;
  Arena arena_;
  Part part_;
};

}  // namespace shears
