#include <random>

#include "flotilla/fleet/rendezvous/plans.h"
#include "flotilla/fleet/rendezvous/scheduler_task.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

// Returns a Join that offers one server on port 1 and one trainer on port 2.
proto::Join join_from(const std::string& host, int size) {
  proto::Join join;
  join.set_host(host);
  join.set_size(size);
  join.mutable_servers()->add_ports(1);
  join.mutable_trainers()->add_ports(2);
  return join;
}

TEST(Plans, GoByRankThenTheMastersHostThenByNameInAnyOrderOfArrival) {
  std::vector<proto::Join> joins;
  for (const char* host : {"a", "b", "master", "ranked", "::1"})
    joins.push_back(join_from(host, 5));
  joins[2].set_is_beside_master(true);
  joins[3].set_rank(1);
  joins[0].set_restarts(2);
  std::mt19937 random(0);
  for (int trial = 0; trial < 20; ++trial) {
    std::ranges::shuffle(joins, random);
    const std::vector<proto::Plan> plans = plans_for(joins);
    for (size_t i = 0; i < joins.size(); ++i) {
      const proto::Plan& plan = plans[i];
      EXPECT_THAT(plan.servers().endpoints(),
                  ElementsAre("master:1", "ranked:1", "[::1]:1", "a:1", "b:1"));
      EXPECT_THAT(plan.trainers().local_indices(), ElementsAre(plan.rank()));
      EXPECT_THAT(plan.trainers().endpoints(plan.rank()), HasSubstr(joins[i].host()));
      EXPECT_EQ(plan.restarts(), 2);
    }
  }
}

TEST(Plans, UseSpareProcessesOnlyForARoleThatNobodyAskedFor) {
  std::vector<proto::Join> joins = {join_from("a", 2), join_from("b", 2)};
  joins[1].mutable_servers()->set_is_spare(true);
  EXPECT_THAT(plans_for(joins)[1].servers().endpoints(), ElementsAre("a:1"));
  EXPECT_THAT(plans_for(joins)[1].servers().local_indices(), IsEmpty());
  joins[0].mutable_servers()->set_is_spare(true);
  EXPECT_THAT(plans_for(joins)[1].servers().endpoints(), ElementsAre("a:1", "b:1"));
}

TEST(Plans, RefuseAJobThatCouldNotRun) {
  std::vector<proto::Join> joins = {join_from("a", 2), join_from("a", 2)};
  EXPECT_FAILS(kConfiguration, "has 'a:1' twice", plans_for(joins));
  for (proto::Join& join : joins) join.clear_servers();
  EXPECT_FAILS(kConfiguration, "0 servers and 2 trainers", plans_for(joins));

  const proto::Join valid = join_from("a", 2);
  EXPECT_EQ(reason_to_refuse_join(valid, valid), std::nullopt);
  std::vector<proto::Join> invalid(4, valid);
  invalid[0].set_rank(2);
  invalid[1].set_host("a,b");
  invalid[2].mutable_trainers()->add_ports(65'536);
  invalid[3].set_restarts(-1);
  for (const proto::Join& join : invalid)
    EXPECT_NE(reason_to_refuse_join(join, valid), std::nullopt);
}

TEST(SlurmsHostList, GivesItsFirstName) {
  for (const auto& [list, first] : {std::pair{"a", "a"},
                                    {"a-1,b", "a-1"},
                                    {"node[03-05,9],x", "node03"},
                                    {"r[1,2]-n[7-8].site", "r1-n7.site"},
                                    {"n[4", "n4"},
                                    {"", ""}})
    EXPECT_EQ(first_in_host_list(list), first) << list;
}

}  // namespace
}  // namespace flotilla
