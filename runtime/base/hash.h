// The fixed hash functions that place and identify stored data. All are 64-bit XXH3. Changing one
// breaks saved models.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace flotilla {

uint64_t hash_bytes(const void* data, size_t size, uint64_t seed = 0);

inline uint64_t hash_text(std::string_view text, uint64_t seed = 0) {
  return hash_bytes(text.data(), text.size(), seed);
}

// A table's ids hash to a fixed number of virtual shards, and a server owns whole shards. So the
// number of servers may change without changing which ids belong together.
inline constexpr int kShardBits = 10;
inline constexpr int kShardCount = 1 << kShardBits;

int shard_of_id(int64_t id);

// Sets shards[i] to the shard of ids[i]. It spares a hot loop one call for each id.
void shards_of_ids(std::span<const int64_t> ids, int* shards);

}  // namespace flotilla
