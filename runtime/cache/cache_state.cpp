// A cache in a saved state, and how a state is fitted to a cache with other slots or types.
// Slots keep their numbers wherever they can, since attention adds them up in that order.
#include <bitset>
#include <cinttypes>
#include <cmath>

#include "runtime/base/state_file.h"
#include "runtime/cache/cache.h"
#include "runtime/cache/coder.h"

namespace shears {
namespace {

constexpr uint8_t kVotedFlag = 1;
constexpr uint8_t kFarFlag = 2;
constexpr uint8_t kWeakFlag = 4;
constexpr size_t kSizesRowBytes = 3;

void save_bank(StateWriter& out, const Bank& bank) {
  if (bank.has_guesses())
    out.put_bytes(std::as_bytes(bank.is_coarse() ? bank.codebook() : bank.summary()));
  out.put<uint32_t>(static_cast<uint32_t>(bank.live_slots()));
  SlotRecord record(bank);
  bank.live().for_each(bank.slots(), [&](size_t slot) {
    if (!out.measures()) record.take_from(bank, slot);
    out.put<uint32_t>(static_cast<uint32_t>(slot));
    out.put<uint16_t>(record.position);
    out.put<uint8_t>((record.voted ? kVotedFlag : 0) | (record.far ? kFarFlag : 0) |
                     (record.weak ? kWeakFlag : 0));
    out.put_bytes(record.bytes());
  });
}

SavedHeads::PoolRow read_pool_row(StateReader& in) {
  const SavedHeads::PoolRow row =
      SavedHeads::parse_pool_row(in.get<std::array<std::byte, SavedHeads::kPoolRowBytes>>());
  in.require(row.coarse_slots <= limits::kReach && row.coarse_slots % kTileSlots == 0,
             "number of slots");
  for (const size_t bits : {row.bits.keys, row.bits.values}) {
    in.require(bits >= kMinCodeBits && bits <= kMaxCodeBits, "slot types");
  }
  in.require(std::isfinite(row.demand) && row.demand >= 0, "pool");
  return in.ok() ? row : SavedHeads::PoolRow{};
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
size_t counts_in_version_1(std::string_view policy, const BankLayout& layout) {
  if (policy == "window" || policy == "none" || layout.holds_its_window()) return 0;
  return policy == "paper" ? divide_up<size_t>(400, layout.slots / 32 * 16) : 1;
}

// A head as it was saved.
struct SavedHead {
  HeadShare share() const { return {precise.slots, pool.coarse_slots, pool.bits}; }

  BankLayout precise;
  SavedHeads::PoolRow pool{};
};

// After a failure it is like `own`.
SavedHead read_head(StateReader& in, const SavedCache& saved, size_t index, const Head& own) {
  const uint64_t resume = in.offset();
  SavedHead head{own.precise.layout()};
  BankLayout& layout = head.precise;
  in.seek(saved.layout_offset + index * SavedHeads::kRowBytes);
  const SavedHeads::Row row = read_layout_row(in);
  if (!in.ok()) return head;
  layout.slots = row.slots;
  layout.key_type = row.key_type;
  layout.value_type = row.value_type;
  layout.counts = counts_in_version_1(saved.policy(), layout);
  layout.guesses = saved.pool_offset && !layout.holds_its_window();
  if (saved.sizes_offset) {
    in.seek(*saved.sizes_offset + index * kSizesRowBytes);
    in.require(in.get<uint16_t>() == layout.head_size, "size of a head");
    layout.counts = in.get_up_to<uint8_t>(layout.guesses ? 0 : kMaxCounts, "counts");
  }
  if (saved.pool_offset) {
    in.seek(*saved.pool_offset + index * SavedHeads::kPoolRowBytes);
    head.pool = read_pool_row(in);
    in.require(layout.guesses || head.pool.coarse_slots == 0, "number of slots");
  }
  in.seek(resume);
  return head;
}

// Checks the slots of one saved head, and puts as many of them as it can into a head of the cache.
class HeadLoader {
 public:
  HeadLoader(StateReader& in, const SavedHead& saved, Head& head, const StepStart& now,
             bool takes_votes)
      : in_(in),
        head_(head),
        now_(now),
        takes_votes_(takes_votes),
        banks_{SavedBank{saved.precise, 0},
               {saved.precise.as_coarse(saved.pool.coarse_slots, saved.pool.bits),
                saved.precise.slots}} {}

  size_t saved_slots() const { return banks_[0].layout.slots + banks_[1].layout.slots; }

  // All that eviction, pins and attention rely on. It leaves the reader behind the head.
  void check() {
    const BankLayout& precise = banks_[0].layout;
    const bool evicts = now_.policy.evicts() || precise.holds_its_window();
    in_.require(!evicts || saved_slots() <= limits::kReach, "number of slots");
    if (precise.guesses) read_means(summary());
    Ages ages;
    check_bank(banks_[0], precise.slots - rest_of_step(now_.position), evicts, ages);
    if (banks_[1].layout.slots > 0) {
      read_means(codebook());
      check_bank(banks_[1], banks_[1].layout.slots, evicts, ages);
    }

    const bool may_lack = now_.policy.evicts() || (evicts && head_.holds_its_window());
    const uint64_t min_live =
        may_lack ? std::min<uint64_t>(now_.pinned, now_.position) : now_.position;
    in_.require(banks_[0].live >= min_live && banks_[0].live + banks_[1].live <= now_.position,
                "number of slots");
  }

  void apply(const Kernels& kernels, const Shape& shape, const LayerShape& layer, LoadLoss& loss) {
    const uint64_t end = in_.offset();
    Coder coder(kernels, shape, layer, codebook());
    if (head_.coarse.slots() > 0) {
      fill(kernels, std::span(banks_).first(1), head_.precise, coder, loss);
      fill(kernels, std::span(banks_).last(1), head_.coarse, coder, loss);
      std::ranges::copy(codebook(), head_.coarse.codebook().begin());
    } else {
      fill(kernels, banks_, head_.precise, coder, loss);
    }
    if (head_.precise.has_guesses()) load_summary(kernels);
    in_.seek(end);
  }

 private:
  using Ages = std::bitset<UINT16_MAX + 1>;
  struct SavedBank {
    BankLayout layout;
    size_t first;  // The number of its first slot in the head.
    // check() finds the rest.
    size_t live = 0;
    uint64_t offset = 0;
    size_t end = 0;  // Where its live slots end in the head.
  };

  std::span<Bfloat> codebook() {
    return std::span(codebook_).first(codebook_size(head_.precise.head_size()));
  }

  std::span<Bfloat> summary() { return std::span(summary_).first(head_.precise.head_size()); }

  void read_means(std::span<Bfloat> means) {
    in_.get_bytes(std::as_writable_bytes(means));
    in_.require(
        std::ranges::all_of(means, [](Bfloat mean) { return std::isfinite(to_float(mean)); }),
        "means");
  }

  void load_summary(const Kernels& kernels) {
    std::array<float, limits::kHeadSize> mean;
    std::ranges::transform(summary(), mean.begin(), [](Bfloat number) { return to_float(number); });
    if (format_of(banks_[0].layout.value_type).quantized !=
        format_of(head_.precise.value_type()).quantized) {
      kernels.hadamard(mean.data(), summary().size());
    }
    std::ranges::transform(std::span(mean).first(summary().size()), head_.precise.summary().begin(),
                           to_bfloat);
  }

  void check_bank(SavedBank& bank, size_t max_live, bool evicts, Ages& ages) {
    bank.live = in_.get_count(max_live, "number of slots");
    bank.offset = in_.offset();
    const uint64_t oldest =
        std::min<uint64_t>(now_.position, now_.max_age(head_) - rest_of_step(now_.position));
    size_t index = bank.first;
    for_each_record({&bank, 1}, [&](const SlotRecord& record, size_t slot) {
      in_.require(index++ < now_.pinned ? slot == bank.end : slot >= bank.end, "order of slots");
      in_.require(slot - bank.first < now_.position, "order of slots");
      in_.require(bank.first == 0 || slot >= now_.pinned, "pins");
      bank.end = slot + 1;
      in_.require(!(record.voted || record.far) || (evicts && !head_.window()), "flags");
      if (record.far) {
        in_.require(record.position < now_.reach, "positions");
      } else if (slot >= now_.pinned && (evicts || head_.window())) {
        in_.require(age(record) > 0 && age(record) <= oldest && !ages[age(record)], "positions");
        ages[age(record)] = true;
      }
    });
  }

  // Calls `visit(record, its number in the saved head)` for each slot of these banks.
  template <class Visit>
  void for_each_record(std::span<const SavedBank> banks, Visit visit) {
    for (const SavedBank& bank : banks) {
      if (bank.live == 0) continue;
      SlotRecord record(bank.layout);
      const unsigned known = kVotedFlag | kFarFlag | (bank.layout.guesses ? kWeakFlag : 0);
      in_.seek(bank.offset);
      for (size_t i = 0; i < bank.live && in_.ok(); ++i) {
        const size_t slot = in_.get_count(bank.layout.slots - 1, "order of slots");
        record.position = in_.get<uint16_t>();
        const auto flags = in_.get_up_to<uint8_t>(known, "flags");
        record.voted = (flags & kVotedFlag) != 0;
        record.far = (flags & kFarFlag) != 0;
        record.weak = (flags & kWeakFlag) != 0;
        in_.get_bytes(record.bytes());
        if (in_.ok()) visit(record, bank.first + slot);
      }
    }
  }

  void fill(const Kernels& kernels, std::span<const SavedBank> banks, Bank& to, Coder& coder,
            LoadLoss& loss) {
    const bool ring = to.holds_its_window();
    const size_t capacity = to.is_coarse() ? to.slots() : precise_capacity();
    const uint64_t min_order =
        ring ? 0 : find_order(banks, capacity - (to.is_coarse() ? 0 : now_.pinned));
    const size_t first = banks.front().first;
    const bool keeps_numbers =
        banks.front().end <= first + to.slots() && (banks.size() == 1 || banks.back().live == 0);
    to.clear();
    for_each_record(banks, [&](SlotRecord& record, size_t number) {
      const bool seen = !head_.window() || age(record) < *head_.window();
      const bool stays =
          number < now_.pinned ||
          (can_stay(record) && (min_order == 0 || order(record, number) >= min_order));
      loss.evicted += seen && !stays ? 1 : 0;
      if (!stays) return;
      size_t slot = keeps_numbers ? number - first : to.live_slots();
      if (ring) slot = static_cast<size_t>((now_.position - age(record)) % to.slots());
      // The file may have changed since it was checked.
      in_.require(to.live_slots() < capacity && slot < to.slots() && !to.is_live(slot),
                  "number of slots");
      in_.require(!to.is_coarse() || to.bits() == record.layout().bits, "slot types");
      if (!in_.ok()) return;
      record.voted &= takes_votes_;
      record.far &= takes_votes_;
      const BankLayout& from = record.layout();
      if (to.is_coarse()) return record.put_into(to, slot);
      if (from.is_coarse()) {
        coder.restore(record, now_.position, to, slot);
      } else {
        record.recode_into(kernels, to, slot);
      }
      const auto lose_bits = [&](SlotType own, SlotType saved, size_t code_bits) {
        return format_of(own).bits < (from.is_coarse() ? code_bits : format_of(saved).bits);
      };
      const bool coarser = lose_bits(to.key_type(), from.key_type, from.bits.keys) ||
                           lose_bits(to.value_type(), from.value_type, from.bits.values);
      loss.coarsened += seen && coarser ? 1 : 0;
    });
  }

  size_t precise_capacity() const { return head_.precise.slots() - rest_of_step(now_.position); }
  size_t age(const SlotRecord& record) const {
    return static_cast<uint16_t>(now_.position - record.position);
  }
  uint64_t order(const SlotRecord& record, size_t number) const {
    return eviction_order(record, number, head_, now_);
  }
  // Only an engine with room for questions can score a far key.
  bool can_stay(const SlotRecord& record) const {
    if (head_.holds_its_window()) return age(record) <= precise_capacity();
    return takes_votes_ || !record.far;
  }

  // The order of the first slot to stay, when there is `room` beside the pins. The saved head may
  // be of any size, so this keeps nothing for each slot: it reads them all again for each byte of
  // the answer.
  uint64_t find_order(std::span<const SavedBank> banks, size_t room) {
    const auto for_each_candidate = [&](auto visit) {
      for_each_record(banks, [&](const SlotRecord& record, size_t number) {
        if (number >= now_.pinned && can_stay(record)) visit(record, number);
      });
    };
    size_t candidates = 0;
    for_each_candidate([&](const SlotRecord&, size_t) { ++candidates; });
    if (candidates <= room) return 0;

    size_t victims = candidates - room;
    uint64_t found = 0;
    for (size_t shift = kOrderBits; shift > 0;) {
      shift -= 8;
      std::array<uint32_t, 256> counts{};
      for_each_candidate([&](const SlotRecord& record, size_t number) {
        const uint64_t start = order(record, number) >> shift;
        if (start >> 8 == found) ++counts[start % counts.size()];
      });
      size_t byte = 0;
      while (byte + 1 < counts.size() && counts[byte] <= victims) victims -= counts[byte++];
      found = found << 8 | byte;
    }
    return found;
  }

  StateReader& in_;
  Head& head_;
  StepStart now_;
  bool takes_votes_;
  std::array<SavedBank, 2> banks_;  // The precise one, and the coarse.
  std::array<Bfloat, codebook_size(limits::kHeadSize)> codebook_{};
  std::array<Bfloat, limits::kHeadSize> summary_{};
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
  if (in.begin_section_if("vote")) saved.votes_end = in.get<uint64_t>();
  if (in.begin_section_if("POOL")) {
    saved.pool_bytes = in.get<uint64_t>();
    saved.round_end = in.get<uint64_t>();
    saved.contest_start = in.get<uint64_t>();
    saved.pool_offset = in.offset();
    for (size_t head = 0; head < heads && in.ok(); ++head) read_pool_row(in);
  }
  return saved;
}

void Cache::save(StateWriter& out, size_t question_tokens) const {
  bool steered = false;
  for (const Head& head : heads_) {
    Head::for_each_bank(head, [&](const Bank& bank, size_t) {
      steered = steered || bank.voted().any(bank.slots()) || bank.far().any(bank.slots());
    });
  }
  out.put_section("SIZE", [&] {
    out.put<uint32_t>(static_cast<uint32_t>(std::max<size_t>(question_tokens, steered ? 1 : 0)));
    out.put<uint32_t>(static_cast<uint32_t>(heads_.size()));
    for (const Head& head : heads_) {
      out.put<uint16_t>(static_cast<uint16_t>(head.precise.head_size()));
      out.put<uint8_t>(static_cast<uint8_t>(head.precise.layout().counts));
    }
  });
  out.put_section("LAYO", [&] {
    out.put_list<char>(policy_->name);
    for (const Head& head : heads_) {
      out.put<uint32_t>(static_cast<uint32_t>(head.precise.slots()));
      out.put<SlotType>(head.precise.key_type());
      out.put<SlotType>(head.precise.value_type());
    }
    out.put<uint64_t>(position_);
    out.put<uint32_t>(static_cast<uint32_t>(asked_pins_));
    out.put<uint32_t>(static_cast<uint32_t>(late_pins_));
  });
  out.put_section("NEAR", [&] { out.put<uint8_t>(pins_are_near_ ? 1 : 0); });
  if (steered) out.put_section("vote", [&] { out.put<uint64_t>(votes_end_); });
  if (pool_.plan().bytes > 0) {
    out.put_section("POOL", [&] {
      for (const uint64_t field : {pool_.plan().bytes, pool_.round_end, pool_.contest_start}) {
        out.put<uint64_t>(field);
      }
      for (const Head& head : heads_) {
        const CodeBits bits = head.coarse.slots() > 0 ? head.coarse.bits() : HeadShare{}.bits;
        out.put<uint32_t>(static_cast<uint32_t>(head.coarse.slots()));
        out.put<uint8_t>(bits.keys);
        out.put<uint8_t>(bits.values);
        out.put<float>(head.demand);
      }
    });
  }
  out.put_section("SLOT", [&] {
    for (const Head& head : heads_) {
      Head::for_each_bank(head, [&](const Bank& bank, size_t) { save_bank(out, bank); });
    }
  });
  if (is_recurrent()) out.put_section("RECU", [&] { out.put_list<float>(recurrent_.all()); });
}

// Counts mean nothing to another policy, and which first tokens were spared differs too.
void Cache::check_fit(StateReader& in, const SavedCache& saved) const {
  if (saved.policy() != policy_->name) {
    in.refuse(fail(Code::other_options,
                   "the state was saved under the policy %s; this engine uses %s",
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

// Every head keeps the same part of its saved share: all of it, if the pool has room. Unless this
// is the very pool that was saved, it is shared again before the next token.
void Cache::fit_pool(StateReader& in, const SavedCache& saved) {
  const PoolPlan& plan = pool_.plan();
  pool_.clear(heads_);
  if (!pool_.is_contested_at(saved.position - std::min<uint64_t>(saved.position, 1))) return;

  const size_t pins = std::max(saved.asked_pins, policy_->sinks) + saved.late_pins;
  bool same_pool = saved.pool_bytes == plan.bytes && saved.contest_start <= saved.position &&
                   saved.round_end >= saved.position &&
                   saved.round_end <= (saved.position / kRound + 1) * kRound;
  const auto share_of = [&](size_t index, size_t part) {
    const Head& head = heads_[index];
    HeadShare share = read_head(in, saved, index, head).share();
    const uint64_t used = divide_up<uint64_t>(saved.position, kStep) * kStep;
    if (!same_pool) share.precise = to_size(std::min<uint64_t>(share.precise, used));
    const size_t min = min_slots_for(*policy_, head.window() ? 0 : pins);
    return plan.part_of(share, head.precise.layout(), min, part);
  };
  const auto fits = [&](size_t part) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < heads_.size(); ++i) {
      if (pool_.has(heads_[i])) bytes += share_of(i, part).bytes(heads_[i].precise.layout());
    }
    return bytes <= plan.bytes;
  };
  same_pool = same_pool && fits(PoolPlan::kWhole);
  size_t part = 0;
  for (size_t more = PoolPlan::kWhole; more > 0 && part < PoolPlan::kWhole; more /= 2) {
    if (fits(part + more)) part += more;
  }

  // The file may have changed since then, and no head may take the bytes that the others must have.
  uint64_t spare = plan.bytes;
  for (size_t i = 0; i < heads_.size(); ++i) {
    if (pool_.has(heads_[i])) spare -= share_of(i, 0).bytes(heads_[i].precise.layout());
  }
  pool_.lay_out(heads_, [&](size_t index) {
    const BankLayout own = heads_[index].precise.layout();
    const HeadShare share = share_of(index, part);
    const uint64_t more = share.bytes(own) - share_of(index, 0).bytes(own);
    in.require(more <= spare, "number of slots");
    spare -= in.ok() ? more : 0;
    heads_[index].demand = read_head(in, saved, index, heads_[index]).pool.demand;
    return in.ok() ? share : share_of(index, 0);
  });
  pool_.round_end = same_pool ? saved.round_end : saved.position;
  pool_.contest_start =
      saved.pool_offset ? std::min(saved.contest_start, saved.position) : saved.position;
}

SavedCache Cache::load(StateReader& in, const Kernels& kernels, const Shape& shape,
                       bool takes_votes, LoadLoss& loss) {
  const SavedCache saved = SavedCache::read(in, heads_.size());
  check_fit(in, saved);
  in.begin_section("SLOT");
  if (in.applies()) fit_pool(in, saved);
  const size_t pins = std::max(saved.asked_pins, policy_->sinks) + saved.late_pins;
  // The heads of a pool have no slots of their own, so only their sums can be compared.
  uint64_t pool_wants = 0;
  uint64_t pool_had = 0;
  for (size_t index = 0; index < heads_.size() && in.ok(); ++index) {
    Head& head = heads_[index];
    const StepStart now{*policy_, saved.position, head.window() ? 0 : pins, reach_};
    const SavedHead theirs = read_head(in, saved, index, head);
    HeadLoader loader(in, theirs, head, now, takes_votes);
    loader.check();
    if (!in.applies()) continue;
    loader.apply(kernels, shape, shape.layer(shape.layer_of(index)), loss);
    if (theirs.precise.holds_its_window()) continue;
    if (pool_.has(head)) {
      pool_wants += std::min<uint64_t>(lossless_, saved.position);
      pool_had += loader.saved_slots();
    } else {
      const uint64_t wanted = std::min<uint64_t>(head.slots(), saved.position);
      loss.missing += wanted - std::min<uint64_t>(wanted, loader.saved_slots());
    }
  }
  if (is_recurrent()) {
    in.begin_section("RECU");
    const size_t count = in.load_list(recurrent_.all(), "recurrent state",
                                      [](float number) { return std::isfinite(number); });
    in.require(count == recurrent_.all().size(), "recurrent state");
  }
  if (!in.applies()) return saved;

  if (saved.pool_bytes != pool_.plan().bytes)
    loss.missing += pool_wants - std::min(pool_wants, pool_had);
  position_ = saved.position;
  asked_pins_ = saved.asked_pins;
  late_pins_ = saved.late_pins;
  coming_pins_ = 0;
  pins_are_near_ = saved.pins_are_near;
  renew_votes(0);
  votes_end_ = saved.votes_end.value_or(votes_end_);
  max_first_pins_ = SIZE_MAX;
  return saved;
}

}  // namespace shears
