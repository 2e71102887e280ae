#include "flotilla/runtime/base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

TEST(Hash, TextOfAnyLengthHashesAsXxh3) {
  for (const size_t length : {0, 3, 8, 16, 100, 200, 5000}) {
    const std::string text(length, 'x');
    EXPECT_EQ(hash_text(text), XXH3_64bits(text.data(), length));
    EXPECT_EQ(hash_text(text, 7), XXH3_64bits_withSeed(text.data(), length, 7));
  }
}

TEST(Hash, AnIdsShardIsTheTopTenBitsOfItsHashAloneOrInABatch) {
  const std::vector<int64_t> ids = {0, 1, -1, 123'456'789, INT64_MIN, INT64_MAX};
  std::vector<int> shards(ids.size());
  shards_of_ids(ids, shards.data());
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto expected = static_cast<int>(XXH3_64bits(&ids[i], sizeof(int64_t)) >> 54);
    EXPECT_EQ(shard_of_id(ids[i]), expected);
    EXPECT_EQ(shards[i], expected);
  }
}

}  // namespace
}  // namespace flotilla
