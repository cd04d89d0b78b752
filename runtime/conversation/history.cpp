#include "runtime/conversation/history.h"

namespace shears {

std::optional<uint64_t> History::last_turn(Speaker speaker, uint64_t end) const {
  for (uint64_t position = std::min(end, end_); position-- > start_;) {
    const HistoryEntry entry = (*this)[position];
    if (entry.starts_turn() && entry.speaker() == speaker && !entry.is_late_pin()) return position;
  }
  return std::nullopt;
}

size_t History::count(TextPart part, uint64_t first, uint64_t end) const {
  size_t found = 0;
  for_each(first, end,
           [&](HistoryEntry entry, uint64_t) { found += entry.part() == part ? 1 : 0; });
  return found;
}

void History::push(HistoryEntry entry) {
  if (!ring_.empty()) ring_[to_size(end_ % ring_.size())] = entry;
  if (++end_ - start_ > ring_.size()) ++start_;
}

void History::cut_at(uint64_t end) {
  if (end < start_ || end > end_) start_ = end;
  end_ = end;
}

void History::keep_late_pins_of(Range before) {
  if (end_ < before.start) return;
  for (uint64_t position = end_; position < before.end; ++position) {
    const HistoryEntry entry = ring_[to_size(position % ring_.size())];
    if (entry.is_late_pin()) push(entry);
  }
}

void History::copy_from(const History& other) {
  start_ = end_ = other.start_;
  other.for_each(start_, other.end_, [&](HistoryEntry entry, uint64_t) { push(entry); });
}

void History::save(StateWriter& out) const {
  out.put<uint32_t>(static_cast<uint32_t>(end_ - start_));
  for_each(start_, end_, [&](HistoryEntry entry, uint64_t) { out.put<HistoryEntry>(entry); });
}

uint64_t History::load(StateReader& in, uint64_t end, size_t vocabulary) {
  const size_t count = in.get_count(to_size(std::min<uint64_t>(end, limits::kHistory)), "history");
  if (in.applies()) start_ = end_ = end - count;
  for (size_t i = 0; i < count && in.ok(); ++i) {
    const auto entry = in.get<HistoryEntry>();
    in.require(entry.is_sound(vocabulary), "history");
    if (in.applies()) push(entry);
  }
  return count - std::min(count, capacity());
}

}  // namespace shears
