// The memory that an engine needs. It depends on the model and the options, never on any text.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/base/status.h"

namespace shears {

struct Plan {
  std::array<uint64_t, kCategories> categories{};  // The parts of the block.
  uint64_t block_bytes = 0;
  uint64_t mapped_bytes = 0;  // Of the model's file, which stay resident beside the block.

  uint64_t bytes(Category category) const { return categories[static_cast<size_t>(category)]; }
  Status check_addressable() const;
  Status check_block(std::span<const std::byte> block) const;
};

}  // namespace shears
