#include "runtime/decode/plan.h"

#include <cinttypes>

namespace shears {

Status Plan::check_addressable() const {
  if (Checked(block_bytes).at_most(PTRDIFF_MAX)) return {};
  return fail(
      Code::out_of_memory,
      "these options need a block of %" PRIu64
      " bytes, and a %zu-bit program can address one of %td; take a smaller budget or model",
      block_bytes, 8 * sizeof(void*), PTRDIFF_MAX);
}

Status Plan::check_block(std::span<const std::byte> block) const {
  if (block.size() < block_bytes) {
    return fail(Code::out_of_memory, "the block has %zu bytes; the plan needs %" PRIu64,
                block.size(), block_bytes);
  }
  if (reinterpret_cast<uintptr_t>(block.data()) % Arena::kAlignment != 0) {
    return fail(Code::bad_argument, "the block is not aligned to %zu bytes", Arena::kAlignment);
  }
  return {};
}

}  // namespace shears
