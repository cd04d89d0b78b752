#include "runtime/base/arena.h"

namespace shears {

std::span<std::byte> Arena::since(Checked start) const {
  if (!used_.at_most(block_.size())) return {};
  return block_.first(static_cast<size_t>(used_.value()))
      .subspan(static_cast<size_t>(start.value()));
}

std::byte* Arena::take_bytes(Checked bytes) {
  const Checked start = used_;
  const Checked padded = bytes.rounded_up(kAlignment);
  Checked& category = by_category_[static_cast<size_t>(category_)];
  category = category + padded;
  used_ = used_ + padded;
  if (block_.empty() || !used_.at_most(block_.size())) return nullptr;
  return block_.data() + start.value();
}

}  // namespace shears
