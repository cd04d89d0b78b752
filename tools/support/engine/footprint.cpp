#include "tools/support/engine/footprint.h"

#include "runtime/api/handles.h"
#include "runtime/base/host.h"
#include "runtime/base/team.h"
#include "runtime/decode/onednn.h"
#include "tools/support/program/console.h"
#include "tools/support/program/failure.h"

namespace shears {
namespace {

// Measured on Debian 12 for x86-64, with a margin; see docs/memory.md.
constexpr uint64_t kProgramBytes = 14 << 20;
constexpr uint64_t kThreadBytes = 64 << 10;
constexpr uint64_t kOneDnnBytes = 10 << 20;
constexpr uint64_t kOneDnnThreadBytes = 4 << 20;

// The address space that set-up takes beside the block and the stacks: PCRE2's code, and the heap.
constexpr uint64_t kSetUpAddressBytes = 1 << 20;

// oneDNN crashes if it cannot allocate. It reserves more than it touches, and the C library
// reserves a heap for each further thread that allocates.
constexpr uint64_t kOneDnnThreadAddressBytes = 128 << 20;

uint64_t onednn_bytes(const EngineOptions& options) {
  return options.onednn ? kOneDnnBytes + options.threads * kOneDnnThreadBytes : 0;
}

std::string shortfall(uint64_t needed, const char* what, const Room& room) {
  return exact_size(needed) + " of " + what + ", and there is room for " + exact_size(room.bytes) +
         ", limited by " + room.limit;
}

void require(const Model& model, const EngineOptions& options, const Room& room, const char* what,
             const std::function<uint64_t(const Footprint&)>& needs) {
  const uint64_t needed = needs(footprint_of(model, options));
  if (needed <= room.bytes) return;
  EngineOptions smaller = options;
  smaller.cache.kv_bytes.reset();
  const size_t asked = unwrap(Budget::split(model.shape(), options.cache)).mean_slots();
  const auto tiles = largest_that_fits(min_slots_for(options.cache) / kTileSlots,
                                       asked / kTileSlots, [&](uint64_t count) {
                                         smaller.cache.budget = count * kTileSlots;
                                         return needs(footprint_of(model, smaller)) <= room.bytes;
                                       });
  throw Failure("this needs " + shortfall(needed, what, room) + "; " +
                (tiles ? "-c " + std::to_string(*tiles * kTileSlots) + " would fit"
                       : "no budget would fit, so try a smaller model or weight type"));
}

}  // namespace

Footprint footprint_of(const Model& model, const EngineOptions& options, uint64_t buffer_bytes) {
  return {unwrap(plan_with_handles(model, options)),
          kProgramBytes + buffer_bytes + options.threads * kThreadBytes + onednn_bytes(options)};
}

std::string exact_size(uint64_t bytes) {
  return std::to_string(bytes) + " bytes (" + SizeText(bytes).c_str() + ")";
}

std::optional<uint64_t> largest_that_fits(uint64_t min, uint64_t max,
                                          const std::function<bool(uint64_t)>& fits) {
  if (min > max || !fits(min)) return std::nullopt;
  while (min < max) {
    const uint64_t middle = max - (max - min) / 2;
    if (fits(middle)) {
      min = middle;
    } else {
      max = middle - 1;
    }
  }
  return min;
}

void require_room(const Model& model, const EngineOptions& options, uint64_t buffer_bytes) {
  if (options.onednn) check(load_onednn());  // Mapping it takes some of the room.
  const MemoryRoom room = memory_room();
  require(model, options, room.resident, "memory",
          [&](const Footprint& needs) { return needs.total_bytes() + buffer_bytes; });
  require(model, options, room.address_space, "further address space", [&](const Footprint& needs) {
    return needs.plan.block_bytes + buffer_bytes + stack_address_bytes(options.threads) +
           kSetUpAddressBytes + (options.onednn ? options.threads * kOneDnnThreadAddressBytes : 0);
  });
}

void require_further_room(uint64_t bytes, const std::string& measurement) {
  const MemoryRoom rooms = memory_room();
  for (const Room& room : {rooms.resident, rooms.address_space}) {
    if (bytes <= room.bytes) continue;
    throw Failure("beside the model, " + measurement + " needs " +
                  shortfall(bytes, "memory", room) + "; lower --tokens");
  }
}

}  // namespace shears
