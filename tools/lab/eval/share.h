// A budget as a share of a text, and what a cache really takes of the text's full one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cache/budget.h"

namespace shears {

// Each bound is unset at 0, and holds beside those that the options already have.
struct Share {
  float slots = 0;     // Of the text's tokens.
  float kv_bytes = 0;  // Of its keys and values as f16.
};

struct SharedCache {
  CacheOptions options;
  bool raised = false;  // The share was below the least cache, which it has in its place.
};

SharedCache share_of(const Shape& shape, const CacheOptions& options, Share share, size_t tokens);

struct CacheSize {
  double slots;       // The mean over the heads.
  uint64_t kv_bytes;  // All that one conversation's arenas hold.
};

CacheSize size_of(const Shape& shape, const CacheOptions& options);

}  // namespace shears
