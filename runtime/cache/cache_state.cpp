// A cache in a saved state, and how a state is fitted to a cache with other slots or types.
// Slots keep their numbers wherever they can, since attention adds them up in that order.
#include <bitset>
#include <cinttypes>

#include "runtime/base/state_file.h"
#include "runtime/cache/cache.h"

namespace shears {
namespace {

constexpr uint8_t kVotedFlag = 1;
constexpr uint8_t kFarFlag = 2;
constexpr size_t kSizesRowBytes = 3;

void save_head(StateWriter& out, const Head& head) {
  out.put<uint32_t>(static_cast<uint32_t>(head.live_slots()));
  SlotRecord record(head);
  head.live().for_each(head.slots(), [&](size_t slot) {
    if (!out.measures()) record.take_from(head, slot);
    out.put<uint32_t>(static_cast<uint32_t>(slot));
    out.put<uint16_t>(record.position);
    out.put<uint8_t>((record.voted ? kVotedFlag : 0) | (record.far ? kFarFlag : 0));
    out.put_bytes(record.bytes());
  });
}

SavedHeads::Row read_layout_row(StateReader& in) {
  const SavedHeads::Row row =
      SavedHeads::parse(in.get<std::array<std::byte, SavedHeads::kRowBytes>>());
  in.require(row.slots >= kMinBudget && row.slots <= limits::kBudget && row.slots % kTileSlots == 0,
             "number of slots");
  in.require(static_cast<size_t>(std::max(row.key_type, row.value_type)) < kSlotTypes,
             "slot types");
  return row;
}

// Version 1 does not say how many counts a slot has. This is what its policies kept, whatever they
// keep now.
size_t counts_in_version_1(std::string_view policy, const HeadLayout& layout) {
  if (policy == "window" || policy == "none" || layout.holds_its_window()) return 0;
  return policy == "paper" ? divide_up<size_t>(400, layout.slots / 32 * 16) : 1;
}

// The layout that a head had when it was saved. After a failure it is that of `own`.
HeadLayout read_layout(StateReader& in, const SavedCache& saved, size_t index, const Head& own) {
  const uint64_t resume = in.offset();
  HeadLayout layout = own.layout();
  in.seek(saved.layout_offset + index * SavedHeads::kRowBytes);
  const SavedHeads::Row row = read_layout_row(in);
  if (!in.ok()) return layout;
  layout.slots = row.slots;
  layout.key_type = row.key_type;
  layout.value_type = row.value_type;
  layout.counts = counts_in_version_1(saved.policy(), layout);
  if (saved.sizes_offset) {
    in.seek(*saved.sizes_offset + index * kSizesRowBytes);
    in.require(in.get<uint16_t>() == layout.head_size, "size of a head");
    layout.counts = in.get_up_to<uint8_t>(kMaxCounts, "counts");
  }
  in.seek(resume);
  return layout;
}

// Checks the slots of one saved head, and puts as many of them as it can into a head of the cache.
class HeadLoader {
 public:
  HeadLoader(StateReader& in, const HeadLayout& saved, Head& head, const StepStart& now,
             bool takes_votes)
      : in_(in),
        saved_(saved),
        head_(head),
        now_(now),
        takes_votes_(takes_votes),
        rest_of_step_((kStep - now.position % kStep) % kStep),
        live_(in.get_count(saved.slots - rest_of_step_, "number of slots")),
        first_record_(in.offset()),
        record_(saved) {}

  // All that eviction, pins and attention rely on.
  void check() {
    const bool evicts = now_.policy.evicts() || saved_.holds_its_window();
    const bool may_lack = now_.policy.evicts() || (evicts && head_.holds_its_window());
    const uint64_t min_live =
        may_lack ? std::min<uint64_t>(now_.pinned, now_.position) : now_.position;
    in_.require(live_ >= min_live && live_ <= now_.position, "number of slots");
    in_.require(!evicts || saved_.slots <= limits::kReach, "number of slots");

    const uint64_t oldest = std::min<uint64_t>(now_.position, now_.max_age(head_) - rest_of_step_);
    std::bitset<UINT16_MAX + 1> ages;
    size_t index = 0;
    for_each_record([&](size_t slot) {
      in_.require(index++ < now_.pinned ? slot == end_ : slot >= end_, "order of slots");
      in_.require(slot < now_.position, "order of slots");
      end_ = slot + 1;
      in_.require(!(record_.voted || record_.far) || (evicts && !head_.window()), "flags");
      if (record_.far) {
        in_.require(record_.position < now_.reach, "positions");
      } else if (slot >= now_.pinned && (evicts || head_.window())) {
        in_.require(age() > 0 && age() <= oldest && !ages[age()], "positions");
        ages[age()] = true;
      }
      if (slot >= now_.pinned && can_stay()) ++candidates_;
    });
  }

  void apply(const Kernels& kernels, LoadLoss& loss) {
    const bool ring = head_.holds_its_window();
    const size_t room = capacity() - now_.pinned;
    const uint64_t min_order = !ring && candidates_ > room ? find_order(candidates_ - room) : 0;
    const bool coarser = is_coarser(head_.key_type(), saved_.key_type) ||
                         is_coarser(head_.value_type(), saved_.value_type);
    const uint64_t wanted = std::min<uint64_t>(head_.slots(), now_.position);
    if (!saved_.holds_its_window() && wanted > saved_.slots) loss.missing += wanted - saved_.slots;
    head_.clear();
    for_each_record([&](size_t slot) {
      const bool seen = !head_.window() || age() < *head_.window();
      const bool stays =
          slot < now_.pinned || (can_stay() && (min_order == 0 || order(slot) >= min_order));
      loss.evicted += seen && !stays ? 1 : 0;
      if (!stays) return;
      if (ring) {
        slot = static_cast<size_t>((now_.position - age()) % head_.slots());
      } else if (end_ > head_.slots()) {
        slot = head_.live_slots();
      }
      // The file may have changed since it was checked.
      in_.require(head_.live_slots() < capacity() && slot < head_.slots() && !head_.is_live(slot),
                  "number of slots");
      if (!in_.ok()) return;
      record_.voted &= takes_votes_;
      record_.far &= takes_votes_;
      record_.recode_into(kernels, head_, slot);
      loss.coarsened += seen && coarser ? 1 : 0;
    });
  }

 private:
  // Calls `visit(slot)` for each saved slot, with its contents in `record_`.
  template <class Visit>
  void for_each_record(Visit visit) {
    in_.seek(first_record_);
    for (size_t i = 0; i < live_ && in_.ok(); ++i) {
      const size_t slot = in_.get_count(saved_.slots - 1, "order of slots");
      record_.position = in_.get<uint16_t>();
      const auto flags = in_.get_up_to<uint8_t>(kVotedFlag | kFarFlag, "flags");
      record_.voted = (flags & kVotedFlag) != 0;
      record_.far = (flags & kFarFlag) != 0;
      in_.get_bytes(record_.bytes());
      if (in_.ok()) visit(slot);
    }
  }

  // Nothing is evicted within a step, so the rest of this one needs free slots.
  size_t capacity() const { return head_.slots() - rest_of_step_; }
  size_t age() const { return static_cast<uint16_t>(now_.position - record_.position); }
  uint64_t order(size_t slot) const { return eviction_order(record_, slot, head_, now_); }
  // Only an engine with room for questions can score a far key.
  bool can_stay() const {
    return head_.holds_its_window() ? age() <= capacity() : takes_votes_ || !record_.far;
  }

  // The order of the first slot to stay, once `victims` have gone. The saved head may be of any
  // size, so this keeps nothing for each slot: it reads them all again for each byte of the answer.
  uint64_t find_order(size_t victims) {
    uint64_t found = 0;
    for (size_t shift = kOrderBits; shift > 0;) {
      shift -= 8;
      std::array<uint32_t, 256> counts{};
      for_each_record([&](size_t slot) {
        if (slot < now_.pinned || !can_stay()) return;
        const uint64_t start = order(slot) >> shift;
        if (start >> 8 == found) ++counts[start % counts.size()];
      });
      size_t byte = 0;
      while (byte + 1 < counts.size() && counts[byte] <= victims) victims -= counts[byte++];
      found = found << 8 | byte;
    }
    return found;
  }

  StateReader& in_;
  HeadLayout saved_;
  Head& head_;
  StepStart now_;
  bool takes_votes_;
  size_t rest_of_step_;
  size_t live_;
  uint64_t first_record_;
  // check() finds these: where the saved slots end, and how many are not pinned and can stay.
  size_t end_ = 0;
  size_t candidates_ = 0;
  SlotRecord record_;
};

}  // namespace

SavedCache SavedCache::read(StateReader& in, size_t heads) {
  SavedCache saved;
  if (in.version() > 1) {
    in.begin_section("SIZE");
    saved.question_tokens = in.get_count(limits::kQuestions * limits::kQuestionTokens, "questions");
    in.require(in.get<uint32_t>() == heads, "number of heads");
    saved.sizes_offset = in.offset();
    in.seek(in.offset() + heads * kSizesRowBytes);
  }
  in.begin_section("LAYO");
  saved.policy_size = in.get_text(saved.policy_name, "policy").size();
  saved.layout_offset = in.offset();
  for (size_t head = 0; head < heads && in.ok(); ++head) read_layout_row(in);
  saved.position = in.get_up_to<uint64_t>(INT64_MAX / 2, "position");
  saved.asked_pins = in.get_count(limits::kBudget, "pins");
  saved.late_pins = in.get_count(limits::kBudget, "pins");
  saved.pins_are_near = saved.asked_pins > 0;
  if (in.version() > 1) {
    in.begin_section("NEAR");
    saved.pins_are_near = in.get_up_to<uint8_t>(1, "pins") != 0;
  }
  return saved;
}

void Cache::save(StateWriter& out, size_t question_tokens) const {
  const bool steered = std::ranges::any_of(heads_, [](const Head& head) {
    return head.voted().any(head.slots()) || head.far().any(head.slots());
  });
  out.put_section("SIZE", [&] {
    out.put<uint32_t>(static_cast<uint32_t>(std::max<size_t>(question_tokens, steered ? 1 : 0)));
    out.put<uint32_t>(static_cast<uint32_t>(heads_.size()));
    for (const Head& head : heads_) {
      out.put<uint16_t>(static_cast<uint16_t>(head.layout().head_size));
      out.put<uint8_t>(static_cast<uint8_t>(head.layout().counts));
    }
  });
  out.put_section("LAYO", [&] {
    out.put_list<char>(policy_->name);
    for (const Head& head : heads_) {
      out.put<uint32_t>(static_cast<uint32_t>(head.slots()));
      out.put<SlotType>(head.key_type());
      out.put<SlotType>(head.value_type());
    }
    out.put<uint64_t>(position_);
    out.put<uint32_t>(static_cast<uint32_t>(asked_pins_));
    out.put<uint32_t>(static_cast<uint32_t>(late_pins_));
  });
  out.put_section("NEAR", [&] { out.put<uint8_t>(pins_are_near_ ? 1 : 0); });
  out.put_section("SLOT", [&] {
    for (const Head& head : heads_) save_head(out, head);
  });
}

// Counts mean nothing to another policy, and which first tokens were spared differs too.
void Cache::check_fit(StateReader& in, const SavedCache& saved) const {
  if (saved.policy() != policy_->name) {
    in.refuse(fail(Code::other_options, "the state was saved under the policy %s; this one is %s",
                   Printable(saved.policy()).c_str(), policy_->name.data()));
  }
  const size_t pins = std::max(saved.asked_pins, policy_->sinks) + saved.late_pins;
  in.require(saved.position <= max_positions_, "position");
  in.require(saved.late_pins == 0 || pins <= saved.position, "pins");
  if (pins > pinnable_) {
    in.refuse(fail(Code::cannot_pin,
                   "the state was saved with %zu pinned tokens; this cache can pin %zu", pins,
                   pinnable_));
  }
  if (saved.position > last_position()) {
    in.refuse(fail(Code::other_options,
                   "the state was saved with %" PRIu64
                   " tokens; this cache holds %zu, and its policy never evicts",
                   saved.position, lossless_));
  }
}

SavedCache Cache::load(StateReader& in, const Kernels& kernels, bool takes_votes, LoadLoss& loss) {
  const SavedCache saved = SavedCache::read(in, heads_.size());
  check_fit(in, saved);
  in.begin_section("SLOT");
  const size_t pins = std::max(saved.asked_pins, policy_->sinks) + saved.late_pins;
  for (size_t index = 0; index < heads_.size() && in.ok(); ++index) {
    Head& head = heads_[index];
    const StepStart now{*policy_, saved.position, head.window() ? 0 : pins, reach_};
    HeadLoader loader(in, read_layout(in, saved, index, head), head, now, takes_votes);
    loader.check();
    if (in.applies()) loader.apply(kernels, loss);
  }
  if (in.applies()) {
    position_ = saved.position;
    asked_pins_ = saved.asked_pins;
    late_pins_ = saved.late_pins;
    pins_are_near_ = saved.pins_are_near;
    max_first_pins_ = SIZE_MAX;
  }
  return saved;
}

}  // namespace shears
