#include "runtime/decode/speculation.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/base/assert.h"
#include "runtime/cache/rebalancer.h"

namespace shears {
namespace {

// A cache with more slots than these have room for takes shorter drafts. Its rows cost more anyway.
size_t hit_bytes(const Budget& budget, size_t tokens) {
  constexpr uint64_t kMaxBytes = 4 << 20;
  if (!budget.policy().counts_hits) return 0;
  const uint64_t slots = budget.all_slots() * (budget.pool().has_codes ? 3 : 2) / 2;
  return to_size(std::min(kMaxBytes, slots * divide_up<size_t>(tokens, 2)));
}

bool counts_at(const Cache& cache, uint64_t position) {
  return cache.policy().counts_hits && position >= cache.first_counted();
}

}  // namespace

Speculation::Speculation(Arena& arena, const Shape& shape, const Budget& budget,
                         const EngineOptions& options)
    : max_tokens_(options.draft_tokens(shape)) {
  if (max_tokens_ == 0) return;
  slots_ = arena.take<uint32_t>(shape.all_kv_heads() * kStep);
  losses_ = arena.take<float>(shape.all_kv_heads() * kStep);
  starts_ = arena.take<uint32_t>(shape.all_kv_heads() + 1);
  hits_ = arena.take<uint8_t>(hit_bytes(budget, max_tokens_));
}

// A pool that is due has yet to be given its shape.
size_t Speculation::room_in(const Cache& cache) const {
  const uint64_t position = cache.position();
  if (max_tokens_ == 0 || cache.pool().is_due_at(position)) return 0;
  const size_t room = std::min(max_tokens_, rest_of_step(position + 1));
  if (!counts_at(cache, position)) return room;
  uint64_t slots = 0;
  for (const Head& head : cache.heads()) slots += head.slots();
  SHEARS_ASSERT(slots > 0);
  return std::min(room, to_size(hits_.size() / slots * 2));
}

void Speculation::begin(const Cache& cache) const {
  starts_[0] = 0;
  for (size_t head = 0; head < cache.heads().size(); ++head) {
    starts_[head + 1] = starts_[head] + static_cast<uint32_t>(cache.heads()[head].slots());
  }
}

void Speculation::withdraw(const Cache& cache, size_t tokens) const {
  const size_t first = to_size(cache.position() % kStep);
  SHEARS_ASSERT(first > 0 && first + tokens <= kStep);
  for (size_t head = 0; head < cache.heads().size(); ++head) {
    for (size_t i = 0; i < tokens; ++i)
      cache.heads()[head].precise.unclaim(slots_of(head)[first + i]);
  }
}

void Speculation::note_hits(const Kernels& kernels, size_t head, size_t first_slot, size_t token,
                            const Observation& seen) const {
  std::array<float, kBlockSlots> found{};
  find_hits(kernels, seen, found.data());
  uint8_t* hits = hits_of(head, token) + first_slot;
  const int shift = token % 2 == 0 ? 0 : 4;
  const int kept = token % 2 == 0 ? 0 : 0xf;
  for (size_t tile = 0; tile < seen.attention.tiles * kTileSlots; tile += kTileSlots) {
    std::array<uint8_t, kTileSlots> own;  // A copy, so that this compiles to vector code.
    std::memcpy(own.data(), hits + tile, kTileSlots);
    for (size_t i = 0; i < kTileSlots; ++i) {
      own[i] = static_cast<uint8_t>((own[i] & kept) | static_cast<int>(found[tile + i]) << shift);
    }
    std::memcpy(hits + tile, own.data(), kTileSlots);
  }
}

void Speculation::accept(Cache& cache, size_t token) const {
  const uint64_t position = cache.position();
  for (size_t index = 0; index < cache.heads().size(); ++index) {
    Head& head = cache.heads()[index];
    [[maybe_unused]] const size_t slot = head.precise.claim(position);
    SHEARS_ASSERT(slot == slots_of(index)[position % kStep]);
    if (!counts_at(cache, position) || head.holds_its_window()) continue;
    Head::for_each_bank(head, [&](const Bank& bank, size_t first) {
      add_hits(bank, position, {hits_of(index, token) + first, bank.used_slots(position + 1)},
               token % 2 == 0 ? 0 : 4);
    });
    if (!cache.pool().is_contested_at(position)) continue;
    add_to_demand(head, losses_[index * kStep + token], head.live_slots() - cache.pinned_in(head),
                  position - cache.pool().contest_start);
  }
  cache.advance(1);
}

}  // namespace shears
