// The pool: the bytes that the heads of one conversation share.
//
// Heads start with equal precise banks, and lose nothing until those are full. From then on the
// pool is shared again before each *round* of positions, which rebalancer.h does. The banks lie
// side by side in the order of their heads, and move when their sizes change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/cache/bank.h"

namespace shears {

// Rounds end at multiples of this, and so does every chunk of a pool that is full.
inline constexpr size_t kRound = 128;

// About what codes come to in a long text.
inline constexpr CodeBits kUsualBits{4, 4};

// What one head has of a pool.
struct HeadShare {
  size_t precise;
  size_t coarse = 0;
  CodeBits bits{kMaxCodeBits, kMaxCodeBits};

  uint64_t bytes(const BankLayout& own) const {
    return own.with_slots(precise).packed_bytes() + own.as_coarse(coarse, bits).packed_bytes();
  }
};

// In all of these, `own` is the layout of a head's precise bank.
struct PoolPlan {
  // A head that holds its whole window keeps bytes of its own.
  bool has(const BankLayout& own) const { return bytes > 0 && !own.holds_its_window(); }
  // Keys that need all the bits of a float stay precise.
  bool coarsens(const BankLayout& own) const { return has_codes && own.key_type == SlotType::q8; }
  // A head with a window stays smaller than a ring.
  size_t max_slots_of(const BankLayout& own) const {
    return own.window ? std::min(max_slots, round_up_to_tile(*own.window)) : max_slots;
  }

  // The part of a saved head's share, in 1024ths, that a head here can take. It has `min_precise`
  // slots whatever the part.
  static constexpr size_t kWhole = 1024;
  HeadShare part_of(HeadShare saved, const BankLayout& own, size_t min_precise, size_t part) const;

  uint64_t bytes = 0;    // There is no pool without any.
  size_t slots = 0;      // What each head starts with.
  size_t max_slots = 0;  // Of one head.
  bool has_codes = false;
};

class Pool {
 public:
  Pool(Arena& arena, const PoolPlan& plan)
      : plan_(plan), bytes_(arena.take<std::byte>(plan.bytes)) {}

  const PoolPlan& plan() const { return plan_; }
  bool has(const Head& head) const { return plan_.has(head.precise.layout()); }

  // Whether heads compete for slots by `position`, so that their demands are measured.
  bool is_contested_at(uint64_t position) const { return position >= contest_start; }
  // Whether it is to be shared again before the token at `position` is read.
  bool is_due_at(uint64_t position) const { return position >= round_end; }
  // Where the round ends that has that token.
  uint64_t end_of_round_at(uint64_t position) const {
    return is_due_at(position) ? (position / kRound + 1) * kRound : round_end;
  }

  // Gives each of its heads the share `share_of(index of the head)`, with all slots free.
  template <class ShareOf>
  void lay_out(std::span<Head> heads, ShareOf share_of) const {
    place(heads, share_of, [](Bank& bank, std::byte* bytes, const BankLayout& layout) {
      bank = Bank(bytes, layout);
      bank.clear();
    });
  }
  // The same, but the banks keep their contents. None has other bits than its share, or a live
  // slot beyond it.
  template <class ShareOf>
  void reshape(std::span<Head> heads, ShareOf share_of) const {
    std::byte* end =
        place(heads, share_of, [](Bank& bank, std::byte* bytes, const BankLayout& layout) {
          bank.begin_move(bytes, layout.slots);
        });
    for (size_t index = heads.size(); index-- > 0;) {
      if (!has(heads[index])) continue;
      const HeadShare share = share_of(index);
      for (const auto& [bank, slots] : {std::pair(&heads[index].coarse, share.coarse),
                                        {&heads[index].precise, share.precise}}) {
        end -= bank->layout().with_slots(slots).packed_bytes();
        bank->finish_move(end, slots);
      }
    }
  }

  // Both go back to the equal shares. For restart(), only precise slots within those are live.
  void clear(std::span<Head> heads);
  void restart(std::span<Head> heads);
  // `other` has the same plan, and `theirs` are its heads.
  void copy_from(const Pool& other, std::span<const Head> theirs, std::span<Head> heads);

  uint64_t round_end = UINT64_MAX;
  uint64_t contest_start = UINT64_MAX;

 private:
  // Calls `put(bank, bytes, layout)` for each bank in order, and gives the end of the last.
  template <class ShareOf, class Put>
  std::byte* place(std::span<Head> heads, ShareOf share_of, Put put) const {
    std::byte* next = bytes_.data();
    for (size_t index = 0; index < heads.size(); ++index) {
      Head& head = heads[index];
      if (!has(head)) continue;
      const HeadShare share = share_of(index);
      const BankLayout own = head.precise.layout().with_slots(share.precise);
      put(head.precise, next, own);
      put(head.coarse, next + own.packed_bytes(), own.as_coarse(share.coarse, share.bits));
      next += share.bytes(own);
      SHEARS_ASSERT(next <= bytes_.data() + bytes_.size());
    }
    return next;
  }
  void forget_contest(std::span<Head> heads);

  PoolPlan plan_;
  std::span<std::byte> bytes_;
};

}  // namespace shears
