#include "flotilla/runtime/base/hash.h"

// Inlining lets the compiler reduce the hash of an id to a few instructions. It is slow to compile,
// so no header does it.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace flotilla {

uint64_t hash_bytes(const void* data, size_t size, uint64_t seed) {
  return XXH3_64bits_withSeed(data, size, seed);
}

[[gnu::flatten]] int shard_of_id(int64_t id) {
  return static_cast<int>(XXH3_64bits(&id, sizeof id) >> (64 - kShardBits));
}

[[gnu::flatten]] void shards_of_ids(std::span<const int64_t> ids, int* shards) {
  for (size_t i = 0; i < ids.size(); ++i) shards[i] = shard_of_id(ids[i]);
}

}  // namespace flotilla
