// The fixed hash functions that place and identify stored data. Changing one breaks saved models.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdint>
#include <string_view>

namespace flotilla {

inline uint64_t hash_text(std::string_view text, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

inline uint64_t hash_id(int64_t id) { return XXH3_64bits(&id, sizeof id); }

// Ids hash to virtual shards, and a server owns whole shards.
inline constexpr int kShardBits = 10;
inline constexpr int kShardCount = 1 << kShardBits;

inline int shard_of_id(int64_t id) { return static_cast<int>(hash_id(id) >> (64 - kShardBits)); }

inline int server_of_shard(int shard, int server_count) { return shard % server_count; }

}  // namespace flotilla
