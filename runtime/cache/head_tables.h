// What an engine knows of its model's heads beforehand: its own copy of the profile, if it has one,
// and the guess of each token's later use that comes from that.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "kernels/codes.h"
#include "runtime/base/arena.h"
#include "runtime/cache/profile.h"

namespace shears {

// Throughout, `head` counts through all layers.
class HeadTables {
 public:
  // The file of `profile` must last until build().
  HeadTables(Arena& arena, const std::optional<Profile>& profile);
  void build();
  // Suits a head's rows to keys that are divided by `balance`, which has a factor for each pair.
  void balance(size_t head, std::span<const float> balance) const;

  // Null if there is none.
  const Profile* profile() const { return profile_ ? &*profile_ : nullptr; }
  float sensitivity(size_t head) const { return has_learned() ? profile_->sensitivity(head) : 1; }
  float summary_weight(size_t head) const {
    return has_learned() ? profile_->summary_weight(head) : 1;
  }
  float extra_value_bits(size_t head) const {
    return profile_ ? profile_->extra_value_bits(head) : 0;
  }

  // The attention that a token is expected to get from a query 256 positions later. Its key has not
  // been rotated.
  Minifloat guess(size_t head, std::span<const float> key, std::span<const float> value) const;

 private:
  bool has_learned() const { return profile_ && profile_->has_retention(); }
  RetentionOf<Bfloat> retention(size_t head, size_t head_size) const;

  std::optional<Profile> profile_;
  std::span<std::byte> file_;
};

}  // namespace shears
