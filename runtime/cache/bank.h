// A bank: slots of one KV head that are all stored alike. Eviction reuses them in place, so their
// order is not that of time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/kernels.h"
#include "runtime/base/arena.h"
#include "runtime/base/limits.h"

namespace shears {

static_assert(limits::kHeadSize <= kMaxHeadSize);

// The positions between two evictions. Steps start at multiples of it.
inline constexpr size_t kStep = kTileSlots;

// Nothing is evicted within a step, so a head needs this many free slots at `position`.
constexpr size_t rest_of_step(uint64_t position) { return (kStep - position % kStep) % kStep; }

constexpr size_t round_down_to_tile(size_t slots) { return slots / kTileSlots * kTileSlots; }
constexpr size_t round_up_to_tile(size_t slots) {
  return divide_up(slots, kTileSlots) * kTileSlots;
}

// With these slots, a head that has a sliding window never loses a token that it can see.
constexpr size_t slots_for_window(size_t window) { return round_up_to_tile(window) + kStep; }

// Such a head is a ring, in which a token's position gives its slot. It needs no policy.
constexpr bool holds_window(size_t slots, std::optional<size_t> window) {
  return window && slots >= slots_for_window(*window);
}

// One scale must suit all of a quantized vector's channels, so outliers are spread over them first.
// The transform keeps dot products, and undoes itself.
inline void hadamard_if_quantized(const Kernels& kernels, SlotType type, float* vector,
                                  size_t size) {
  if (format_of(type).quantized) kernels.hadamard(vector, size);
}

// Whether a vector of the type `to` has fewer bits than one of `from`.
constexpr bool is_coarser(SlotType to, SlotType from) {
  return format_of(to).bits < format_of(from).bits;
}

// The most floats that a policy may keep for a slot.
inline constexpr size_t kMaxCounts = 32;

// A policy with guesses keeps its one count in 16 bits, in units of this.
inline constexpr float kCountUnit = 1.0F / 64;

// The numbers in the codebook of a coarse bank, which coder.h describes.
constexpr size_t codebook_size(size_t head_size) { return 2 * head_size; }

// The bits of a coarse bank's codes. A precise bank has zeros.
struct CodeBits {
  uint8_t keys = 0;
  uint8_t values = 0;

  bool operator==(const CodeBits&) const = default;
};

struct BankLayout {
  size_t slots;  // A multiple of kTileSlots.
  size_t head_size;
  SlotType key_type;  // For a coarse bank, these are the types that its slots came from.
  SlotType value_type;
  size_t counts;                   // The floats that the policy keeps for each slot.
  std::optional<size_t> window{};  // The model's own, for this layer.
  bool guesses = false;            // Whether it keeps a short count and a guess instead.
  CodeBits bits{};

  bool is_coarse() const { return bits.keys > 0; }
  bool holds_its_window() const { return holds_window(slots, window); }
  BankLayout with_slots(size_t count) const;
  BankLayout as_coarse(size_t count, CodeBits code_bits) const;

  size_t tile_bytes() const;
  // Those that it takes in a pool, where nothing is padded.
  uint64_t packed_bytes() const;
  // Those that it takes from an arena.
  uint64_t bytes() const { return Checked(packed_bytes()).rounded_up(Arena::kAlignment).value(); }
};

// One bit for each slot of a bank.
class SlotSet {
 public:
  explicit SlotSet(TileMask* masks = nullptr) : masks_(masks) {}

  bool has(size_t slot) const { return (masks_[slot / kTileSlots] >> slot % kTileSlots & 1) != 0; }
  void set(size_t slot, bool member) const {
    const unsigned bit = 1U << slot % kTileSlots;
    TileMask& mask = masks_[slot / kTileSlots];
    mask = static_cast<TileMask>(member ? mask | bit : mask & ~bit);
  }
  TileMask* masks_from(size_t slot) const { return masks_ + slot / kTileSlots; }

  // In all of these, `slots` is a whole number of tiles.
  void clear(size_t slots) const { std::fill_n(masks_, slots / kTileSlots, 0); }
  bool any(size_t slots) const {
    return std::any_of(masks_, masks_ + slots / kTileSlots,
                       [](TileMask mask) { return mask != 0; });
  }
  // Calls `visit(slot)` for each member below `slots`.
  template <class Visit>
  void for_each(size_t slots, Visit visit) const {
    for (size_t first = 0; first < slots; first += kTileSlots) {
      for (unsigned left = *masks_from(first); left != 0; left &= left - 1) {
        visit(first + std::countr_zero(left));
      }
    }
  }

 private:
  TileMask* masks_;
};

// A view of bytes in which its arrays follow each other, each with a part for every tile.
class Bank {
 public:
  enum Array : uint8_t {
    key_array,
    value_array,
    count_array,
    key_scale_array,
    value_scale_array,
    position_array,
    guess_array,
    live_array,
    voted_array,
    far_array,
    weak_array,
    whole_array,  // What a bank has only once: its codebook, or its summary.
  };

  Bank() = default;
  // Call clear() before any other use.
  Bank(std::byte* bytes, const BankLayout& layout);
  Bank(Arena& arena, const BankLayout& layout)
      : Bank(arena.take<std::byte>(layout.packed_bytes()).data(), layout) {}
  void clear();
  // Takes the layout and the contents of `other`, at `bytes`.
  void copy_from(const Bank& other, std::byte* bytes);

  BankLayout layout() const {
    return {slots_, head_size_, key_type_, value_type_, counts_, window(), guesses_, bits_};
  }
  std::span<std::byte> bytes() const;
  size_t head_size() const { return head_size_; }
  size_t slots() const { return slots_; }
  size_t live_slots() const { return live_slots_; }
  size_t free_slots() const { return slots() - live_slots(); }
  std::optional<size_t> window() const {
    return window_ > 0 ? std::optional<size_t>(window_) : std::nullopt;
  }
  bool holds_its_window() const { return holds_window(slots(), window()); }
  bool is_coarse() const { return bits_.keys > 0; }
  bool has_guesses() const { return guesses_; }

  bool is_live(size_t slot) const { return live().has(slot); }
  SlotSet live() const { return SlotSet(array<TileMask>(live_array)); }
  // Those that the latest asking of a question chose.
  SlotSet voted() const { return SlotSet(array<TileMask>(voted_array)); }
  // Those whose keys were rotated to a new position, because they were voted and had grown old.
  SlotSet far() const { return SlotSet(array<TileMask>(far_array)); }
  // Those that the head would lose first, if it had fewer slots. It needs guesses.
  SlotSet weak() const { return SlotSet(array<TileMask>(weak_array)); }

  // Modulo 2^16, or that to which a far slot was rotated.
  uint16_t* positions() const { return array<uint16_t>(position_array); }
  uint16_t position(size_t slot) const { return positions()[slot]; }
  // How many positions before `now` a slot was written. It wraps around for a pinned slot, and is
  // not kept for a far one.
  uint32_t age(size_t slot, uint64_t now) const {
    return static_cast<uint16_t>(now - position(slot));
  }
  // The position that RoPE rotated the key of a slot to, which is not pinned.
  uint64_t key_position(size_t slot, uint64_t now) const {
    return far().has(slot) ? position(slot) : now - age(slot, now);
  }
  void make_far(size_t slot, size_t position);

  // These four are for a precise bank,
  SlotType key_type() const { return key_type_; }
  SlotType value_type() const { return value_type_; }
  SlotVectors keys() const { return vectors(key_array, key_scale_array); }
  SlotVectors values() const { return vectors(value_array, value_scale_array); }
  // and these for a coarse one.
  CodeBits bits() const { return bits_; }
  CodeMatrix coded_keys() const;
  CodeMatrix coded_values() const;
  std::span<Bfloat> codebook() const {
    return {array<Bfloat>(whole_array), codebook_size(head_size_)};
  }

  // [BankLayout::counts][slots]
  std::span<float> counts() const { return {array<float>(count_array), size_t{counts_} * slots_}; }
  std::span<uint16_t> short_counts() const {
    return {array<uint16_t>(count_array), guesses_ ? slots() : 0};
  }
  // The attention that each slot is expected to get from a query 256 positions later.
  Minifloat* guesses() const { return array<Minifloat>(guess_array); }

  // For a precise bank with guesses, the mean of the values that its head has evicted, in the form
  // of its own. It is all zeros until there are any.
  std::span<Bfloat> summary() const { return {array<Bfloat>(whole_array), head_size_}; }

  // No slot from this one on has been used, once a conversation has read `tokens`.
  size_t used_slots(uint64_t tokens) const;
  // Whether none of the `first_slots` holds NaN or infinity. Free ones count too, because attention
  // multiplies their values by zero.
  bool is_finite(size_t first_slots) const;

  // There is one.
  size_t first_free_slot() const;
  // Takes the lowest free slot, or in a ring the one of this position, and gives it counts of zero.
  // So the first tokens of a conversation lie in order in the first slots.
  size_t claim(uint64_t position);
  // Takes this free slot, and leaves its contents to the caller.
  void occupy(size_t slot, uint64_t position);
  void release(size_t slot);
  // Takes back a claim, and leaves the slot's key and value for the next.
  void unclaim(size_t slot);
  // Makes its slots as if no query had looked at them.
  void forget_attention() const;

  // Gives it another place and number of slots, which may overlap its own. No slot that is cut off
  // is live, and new ones are free.
  void move(std::byte* bytes, size_t slots);
  // The two halves of that. To move banks that lie side by side, begin for each in order, and then
  // finish for each in reverse. Nothing else may be done with them in between.
  void begin_move(std::byte* bytes, size_t slots) const;
  void finish_move(std::byte* bytes, size_t slots);
  // Quantizes a coarse bank again where it lies, to no more bits. `scratch` has a tile of vectors.
  void recode(CodeBits bits, std::span<float> scratch);

 private:
  template <class T>
  T* array(size_t index) const {
    return reinterpret_cast<T*>(bytes_ + size_t{starts_[index]} * 2 * (slots_ / kTileSlots));
  }
  std::span<std::byte> bytes_of(size_t index) const;
  SlotVectors vectors(Array elements, Array scales) const {
    return {array<std::byte>(elements), array<Bfloat>(scales), head_size_};
  }

  std::byte* bytes_ = nullptr;
  uint32_t slots_ = 0;
  uint32_t live_slots_ = 0;
  // Where each array would start in a bank of one tile, in pairs of bytes.
  std::array<uint16_t, whole_array + 1> starts_{};
  uint16_t head_size_ = 0;
  uint16_t window_ = 0;
  SlotType key_type_{};
  SlotType value_type_{};
  uint8_t counts_ = 0;
  bool guesses_ = false;
  CodeBits bits_{};
};

// The slots of one KV head. A token is written to the precise bank. If the head has a coarse bank
// too, the token moves there when it has grown old. Pins never do.
struct Head {
  size_t slots() const { return precise.slots() + coarse.slots(); }
  size_t live_slots() const { return precise.live_slots() + coarse.live_slots(); }
  size_t free_slots() const { return slots() - live_slots(); }
  std::optional<size_t> window() const { return precise.window(); }
  bool holds_its_window() const { return precise.holds_its_window(); }

  // Whether it holds all of a conversation's `tokens` as they were written, and in their order.
  bool holds_all(uint64_t tokens) const;

  // Calls `visit(bank, first)` for each bank that has slots. Among those of the whole head, the
  // bank's are numbered from `first`.
  template <class Self, class Visit>
  static void for_each_bank(Self& head, Visit visit) {
    visit(head.precise, size_t{0});
    if (head.coarse.slots() > 0) visit(head.coarse, head.precise.slots());
  }

  Bank precise;
  Bank coarse{};
  float demand = 0;  // What it is seen to need of a pool, which pool.h describes.
};

// A head's own size counts in kv_bytes. No cache may take more than it did in release 0.1.0.
static_assert(sizeof(void*) < 8 || sizeof(Head) <= 128);

}  // namespace shears
