#include "flotilla/pserver/checkpoint/chain_policy.h"

#include <numeric>

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

// Returns how long a chain grows, if the whole state has 1000 bytes.
size_t links_with_deltas_of(uint64_t delta_bytes, uint64_t dense_bytes = 0) {
  Chain chain;
  do {
    proto::CheckpointPart& part = *chain.emplace_back().add_parts();
    part.set_bytes(chain.size() == 1 ? 1000 : delta_bytes);
    part.set_whole_bytes(1000);
    part.set_dense_bytes(dense_bytes);
  } while (is_worth_extending(chain));
  return chain.size();
}

TEST(ChainPolicy, AChainEndsAtTwiceTheWholeStateOrAtItsLimitOfLinks) {
  EXPECT_EQ(links_with_deltas_of(100), 11);
  EXPECT_EQ(links_with_deltas_of(900), 2);
  EXPECT_EQ(links_with_deltas_of(1), kMostChainLinks);
  EXPECT_EQ(links_with_deltas_of(600, 500), 1) << "a delta would save little";
}

TEST(ChainPolicy, TheNewestStayWithTheirLinksAndSoDoesASpareChain) {
  // The chains begin at 1, 4 and 7.
  const auto links_of = [](int64_t number) {
    std::vector<int64_t> links((number - 1) % 3 + 1);
    std::iota(links.begin(), links.end(), number - (number - 1) % 3);
    return links;
  };
  const std::vector<int64_t> all = {9, 8, 7, 6, 5, 4, 3, 2, 1};
  EXPECT_THAT(checkpoints_to_keep(all, 1, links_of), ElementsAre(7, 8, 9));
  EXPECT_THAT(checkpoints_to_keep(all, 2, links_of), ElementsAre(4, 5, 6, 7, 8, 9));
  EXPECT_THAT(checkpoints_to_keep(std::span(all).subspan(2), 3, links_of), ElementsAre(4, 5, 6, 7));
  EXPECT_EQ(checkpoints_to_keep(all, 7, links_of).size(), 9);
}

}  // namespace
}  // namespace flotilla
