// A cache in a saved state. Slots keep their numbers, since attention adds them up in that order.
#include <bitset>
#include <cinttypes>

#include "runtime/base/state_file.h"
#include "runtime/cache/cache.h"

namespace shears {
namespace {

constexpr uint8_t kVotedFlag = 1;
constexpr uint8_t kFarFlag = 2;

// What eviction relies on in the slots of a head.
struct SlotRules {
  uint64_t position;
  size_t pinned;
  size_t reach;
  bool evicts;
  bool takes_votes;
};

void save_head(StateWriter& out, const Head& head) {
  out.put<uint32_t>(static_cast<uint32_t>(head.live_slots()));
  SlotRecord record(head);
  head.live().for_each(head.slots(), [&](size_t slot) {
    record.take_from(head, slot);
    out.put<uint32_t>(static_cast<uint32_t>(slot));
    out.put<uint16_t>(record.position);
    out.put<uint8_t>((record.voted ? kVotedFlag : 0) | (record.far ? kFarFlag : 0));
    out.put_bytes(record.bytes());
  });
}

// A head fills from its first slot, and then frees whole steps.
void load_head(StateReader& in, Head& head, const SlotRules& rules) {
  const size_t live = in.get_count(head.slots(), "number of slots");
  const bool filling = rules.position <= head.slots();
  in.require(filling ? live == rules.position
                     : live > rules.pinned && live % kStep == rules.position % kStep,
             "number of slots");
  if (in.applies()) head.clear();

  const uint64_t oldest =
      std::min<uint64_t>(rules.position, head.window() ? UINT16_MAX : rules.reach + kStep);
  std::bitset<UINT16_MAX + 1> ages;
  SlotRecord record(head);
  for (size_t i = 0, next = 0; i < live && in.ok(); ++i) {
    const size_t slot = in.get_count(head.slots() - 1, "order of slots");
    in.require(filling || i < rules.pinned ? slot == i : slot >= next, "order of slots");
    next = slot + 1;
    record.position = in.get<uint16_t>();
    const auto flags = in.get_up_to<uint8_t>(kVotedFlag | kFarFlag, "flags");
    record.voted = (flags & kVotedFlag) != 0;
    record.far = (flags & kFarFlag) != 0;
    in.get_bytes(record.bytes());

    if (flags != 0 && !rules.takes_votes) {
      in.refuse(fail(Code::other_options,
                     "the state was steered by a question, and here there is no room for one"));
    }
    if (record.far) {
      in.require(record.position < rules.reach, "positions");
    } else if (slot >= rules.pinned && rules.evicts) {
      const auto age = static_cast<uint16_t>(rules.position - record.position);
      in.require(age > 0 && age <= oldest && !ages[age], "positions");
      ages[age] = true;
    }
    if (in.applies()) record.put_into(head, slot);
  }
}

}  // namespace

void Cache::save(StateWriter& out) const {
  out.put_list<char>(policy_->name);
  for (const Head& head : heads_) {
    out.put<uint32_t>(static_cast<uint32_t>(head.slots()));
    out.put<SlotType>(head.key_type());
    out.put<SlotType>(head.value_type());
  }
  out.put<uint64_t>(position_);
  out.put<uint32_t>(static_cast<uint32_t>(asked_pins_));
  out.put<uint32_t>(static_cast<uint32_t>(late_pins_));
  for (const Head& head : heads_) save_head(out, head);
}

void Cache::check_layout(StateReader& in) const {
  std::array<char, limits::kNameBytes> name{};
  if (const std::string_view policy = in.get_text(name, "policy"); policy != policy_->name) {
    in.refuse(fail(Code::other_options, "the state was saved under the policy %s; this one is %s",
                   Printable(policy).c_str(), policy_->name.data()));
  }
  uint64_t theirs = 0;
  uint64_t ours = 0;
  bool same_slots = true;
  for (const Head& head : heads_) {
    const auto slots = in.get<uint32_t>();
    theirs += slots;
    ours += head.slots();
    same_slots &= slots == head.slots();
    for (const SlotType own : {head.key_type(), head.value_type()}) {
      const SlotType type = in.get_enum(SlotType::q4, "slot types");
      if (type == own) continue;
      in.refuse(fail(Code::other_options,
                     "the state was saved with the cache type %s, where this cache has %s",
                     format_of(type).name, format_of(own).name));
    }
  }
  if (theirs != ours) {
    in.refuse(fail(Code::other_options,
                   "the state was saved with a budget of %" PRIu64 "; this one is %" PRIu64,
                   theirs / heads_.size(), ours / heads_.size()));
  } else if (!same_slots) {
    in.refuse(fail(Code::other_options,
                   "the state was saved with other shares of the budget: the profile, the horizon "
                   "or the room for pins differs"));
  }
}

Cache::Loaded Cache::load(StateReader& in, bool takes_votes) {
  check_layout(in);
  const auto position =
      in.get_up_to<uint64_t>(std::min<uint64_t>(last_position(), INT64_MAX / 2), "position");
  const size_t asked = in.get_count(pinnable_, "pins");
  const size_t first = std::max(asked, policy_->sinks);
  const size_t late = in.get_count(pinnable_ - first, "pins");
  in.require(late == 0 || first + late <= position, "pins");
  for (Head& head : heads_) {
    load_head(in, head,
              {position, head.window() ? 0 : first + late, reach_, policy_->evicts(), takes_votes});
  }
  if (in.applies()) {
    position_ = position;
    asked_pins_ = asked;
    late_pins_ = late;
  }
  return {position, late};
}

}  // namespace shears
