// Writing memory that will not be read again soon.
#pragma once

#include <cstddef>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace shears {

// An ordinary store first reads its line, which doubles the time that repacking takes. x86 has to
// be told not to, and ARM cores notice when whole lines are written in order. `to` is aligned
// to 16. Other threads may read it after this one's next atomic read-modify-write.
template <class Lines>
void store_past_the_cache(Lines& to, const Lines& from) {
#ifdef __SSE2__
  static_assert(sizeof(Lines) % sizeof(__m128i) == 0);
  for (size_t i = 0; i < sizeof(Lines) / sizeof(__m128i); ++i) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(&to) + i,
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from) + i));
  }
#else
  std::memcpy(&to, &from, sizeof(Lines));
#endif
}

}  // namespace shears
