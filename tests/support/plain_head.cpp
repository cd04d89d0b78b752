#include "tests/support/plain_head.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace shears {
namespace {

double cosine(const std::vector<double>& a, const std::vector<double>& b) {
  const auto dot = [](const auto& x, const auto& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  return dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
}

}  // namespace

double PlainHead::importance(const Entry& entry, size_t now) const {
  if (entry.voted) return 1e9;
  if (policy == "h2o") return entry.attention;
  double count = 0;
  for (size_t i = 0; policy == "keydiff" && i < entries.size(); ++i) {
    count += 1 - cosine(entry.key, entries[i].key);
  }
  for (const size_t hit : entry.hits) {
    const auto age = static_cast<double>(now - hit);
    if (policy == "scissorhands") count += std::pow(0.5, age / 32);
    if (policy == "paper" && age <= 400) count += 1;
  }
  return count;
}

// Of equals, the more senior loses. Far entries have no age left to go by.
size_t PlainHead::seniority(const Entry& entry, size_t now) const {
  return entry.far_position ? now + 1 + entry.slot : now - entry.position;
}

void PlainHead::evict(size_t now) {
  const size_t dropped = policy == "paper" ? slots / 32 * 16 : 16;
  const size_t unpinned = slots - pinned - std::ranges::count(entries, true, &Entry::late_pin);
  size_t recent = policy == "paper" ? 10 : 0;
  if (policy == "scissorhands") recent = std::max<size_t>(10, unpinned / 4);
  if (policy == "h2o" || policy == "keydiff") recent = unpinned * 3 / 4;
  recent = std::min(recent, unpinned - dropped);

  std::vector<std::tuple<double, size_t, size_t>> candidates;
  for (const Entry& entry : entries) {
    const size_t age = now - entry.position;
    if (entry.position < pinned || entry.late_pin) continue;
    if (age <= recent && !entry.far_position) continue;
    const bool expires = window > 0 ? age >= window : age + dropped > reach && !entry.far_position;
    candidates.emplace_back(expires ? -1 : importance(entry, now), ~seniority(entry, now),
                            entry.position);
  }
  std::ranges::sort(candidates);
  for (size_t i = 0; i < dropped; ++i) {
    std::erase_if(entries, [&](const Entry& e) { return e.position == get<2>(candidates.at(i)); });
  }
}

void PlainHead::add(size_t position, std::vector<double> key) {
  const size_t far_age = std::min<size_t>(2048, reach / 4);
  for (Entry& entry : entries) {
    if (position % 16 != 0 || position < slots) break;
    if (!entry.voted || position - entry.position <= far_age) continue;
    entry.far_position = reach - 1 - far_age + entry.position % (far_age / 4);
  }
  const bool holds_window = window > 0 && slots >= window + 16;
  if (entries.size() == slots && policy != "none" && !holds_window) evict(position);
  std::vector<bool> taken(entries.size() + slots);
  for (const Entry& entry : entries) taken[entry.slot] = true;
  const auto slot = static_cast<size_t>(std::ranges::find(taken, false) - taken.begin());
  entries.push_back({position, slot, std::move(key)});
}

void PlainHead::vote(const std::vector<double>& attention) {
  if (window > 0) return;
  std::vector<std::tuple<double, size_t, size_t>> votes;
  for (size_t i = std::min(pinned, entries.size()); i < entries.size(); ++i) {
    double best = 0;
    for (size_t j = pinned; j < entries.size(); ++j) {
      const Entry& a = entries[i];
      const Entry& b = entries[j];
      const auto [low, high] =
          std::minmax({a.far_position.value_or(a.position), b.far_position.value_or(b.position)});
      if (a.far_position.has_value() == b.far_position.has_value() && high - low <= 7) {
        best = std::max(best, attention.at(j));
      }
    }
    votes.emplace_back(best, ~seniority(entries[i], entries.back().position), i);
  }
  std::ranges::sort(votes, std::greater());
  for (size_t i = 0; i < votes.size(); ++i)
    entries[get<2>(votes[i])].voted = i < (slots - pinned) / 4;
}

void PlainHead::pin_newest(bool ends_text) {
  if (window > 0) return;
  entries.back().late_pin = true;
  size_t place = pinned;
  for (Entry& entry : entries) {
    if (entry.late_pin && ends_text) entry.place = place++;
  }
}

size_t PlainHead::distance(const Entry& entry, size_t position) const {
  const size_t for_pins = std::min(position, pin_reach.value_or(reach) - 1);
  if (entry.place) return for_pins - *entry.place;
  if (entry.far_position) return reach - 1 - *entry.far_position;
  return (entry.position < pinned ? for_pins : position) - entry.position;
}

void PlainHead::observe(const std::vector<double>& attention) {
  const size_t now = entries.back().position;
  const double threshold = policy == "paper" ? 1 / static_cast<double>(now + 1)
                                             : 2 / static_cast<double>(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i].attention += attention.at(i);
    if (attention.at(i) > threshold) entries[i].hits.push_back(now);
  }
}

}  // namespace shears
