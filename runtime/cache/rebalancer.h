// Shares a full pool among its heads for the next round: precise slots become coarse, codes lose
// bits, and tiles go from the heads that need them least to those that need them most.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/arena.h"
#include "runtime/cache/cache.h"
#include "runtime/cache/coder.h"
#include "runtime/cache/head_tables.h"
#include "runtime/cache/scissorhands.h"

namespace shears {

// Adds one position to a head's demand. `loss` is what the position would have lost, in the
// residual stream, without the head's weakest slots.
void add_to_demand(Head& head, float loss, size_t unpinned_slots, uint64_t contested_positions);

// It holds scratch, and nothing between calls.
class Rebalancer {
 public:
  Rebalancer(Arena& arena, const Shape& shape, const PoolPlan& plan, const Kernels& kernels);

  // Call it before a pass, if the cache's pool is due.
  void rebalance(Cache& cache, const Shape& shape, const HeadTables& tables,
                 const Evictor& evictor) const;

 private:
  struct Bid;

  void take_bids(const Cache& cache, const HeadTables& tables, size_t tokens) const;
  bool share_without_eviction(const Cache& cache) const;
  void share_by_price(const Cache& cache) const;
  template <class ShareOf>
  bool fits(const Cache& cache, ShareOf share_of) const;
  void shrink(Head& head, const HeadShare& share, const StepStart& step,
              const Evictor& evictor) const;
  void coarsen(Head& head, const HeadShare& share, const StepStart& step, const Evictor& evictor,
               Coder& coder, Bank& staged) const;

  const Kernels& kernels_;
  std::span<Bid> bids_;           // One for each head.
  std::span<std::byte> staging_;  // A coarse bank for slots whose bytes are not yet free.
};

// Moves the `count` oldest of a head's precise slots that are not pinned to `coarse`.
void coarsen_oldest(const Kernels& kernels, Head& head, size_t count, const StepStart& step,
                    const Ranking& ranking, Coder& coder, Bank& coarse);

}  // namespace shears
