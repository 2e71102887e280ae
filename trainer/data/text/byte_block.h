#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace flotilla {

// Up to 64 bytes of text, searched all at once. Bit i of a result stands for byte i.
class ByteBlock {
 public:
  static constexpr size_t kSize = 64;

  explicit ByteBlock(std::string_view text) : bytes_(text.data()) {
    if (text.size() >= kSize) return;
    std::ranges::copy(text, padded_.begin());
    std::fill(padded_.begin() + text.size(), padded_.end(), 0);
    bytes_ = padded_.data();
    present_ = (uint64_t{1} << text.size()) - 1;
  }
  ByteBlock(const ByteBlock&) = delete;

  uint64_t equal_to(char c) const { return between(c, c); }

  // Both ends are included, and are ASCII.
  uint64_t between(char low, char high) const {
    uint64_t found = 0;
#ifdef __SSE2__
    for (size_t at = 0; at < kSize; at += sizeof(__m128i)) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes_ + at));
      const __m128i inside = _mm_andnot_si128(_mm_cmpgt_epi8(bytes, _mm_set1_epi8(high)),
                                              _mm_cmpgt_epi8(bytes, _mm_set1_epi8(low - 1)));
      found |= static_cast<uint64_t>(_mm_movemask_epi8(inside)) << at;
    }
#else
    for (size_t at = 0; at < kSize; ++at)
      found |= static_cast<uint64_t>(bytes_[at] >= low && bytes_[at] <= high) << at;
#endif
    return found & present_;
  }

 private:
  const char* bytes_;
  uint64_t present_ = UINT64_MAX;
  std::array<char, kSize> padded_;
};

}  // namespace flotilla
