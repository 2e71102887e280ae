#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

using Variables = std::map<std::string, std::string>;

// Makes a role from a trainer's usual variables, overridden by these. An empty one counts as unset.
RoleMaker from_environment(Variables variables) {
  variables.insert({{"TRAINING_ROLE", "TRAINER"},
                    {"PADDLE_PSERVERS_IP_PORT_LIST", "a:1,b:2"},
                    {"PADDLE_TRAINERS_NUM", "3"},
                    {"PADDLE_TRAINER_ID", "2"}});
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  const std::shared_ptr<void> restore(nullptr, [&](void*) {
    for (const auto& [name, value] : variables) unsetenv(name.c_str());
  });
  return PaddleCloudRoleMaker();
}

TEST(RoleMaker, ReadsATrainersVariables) {
  Fleet fleet;
  fleet.init(from_environment({{"PADDLE_PSERVERS_IP_PORT_LIST", " a:1, [::1]:2,\r"},
                               {"PADDLE_TRAINER_ENDPOINTS", "c:1,c:2,c:3"},
                               {"PADDLE_TRAINERS_NUM", ""}}));
  EXPECT_TRUE(fleet.is_worker());
  EXPECT_FALSE(fleet.is_first_worker());
  EXPECT_EQ(fleet.worker_index(), 2);
  EXPECT_EQ(fleet.worker_num(), 3);
  EXPECT_THAT(fleet.server_endpoints(), ElementsAre("a:1", "[::1]:2"));
  EXPECT_THAT(fleet.worker_endpoints(), ElementsAre("c:1", "c:2", "c:3"));
}

TEST(RoleMaker, FindsAServerByItsAddressOrItsId) {
  for (Variables variables :
       {Variables{{"POD_IP", "b"}, {"PADDLE_PORT", "2"}}, Variables{{"PADDLE_PSERVER_ID", "1"}}}) {
    variables["TRAINING_ROLE"] = "PSERVER";
    Fleet fleet;
    fleet.init(from_environment(variables));
    EXPECT_TRUE(fleet.is_server());
    EXPECT_EQ(fleet.server_index(), 1);
    EXPECT_EQ(fleet.server_num(), 2);
  }
}

TEST(RoleMaker, WithNoRoleTheProcessIsAlone) {
  Fleet fleet;
  fleet.init(from_environment(
      {{"TRAINING_ROLE", ""}, {"PADDLE_PSERVERS_IP_PORT_LIST", ""}, {"PADDLE_TRAINERS_NUM", "1"}}));
  EXPECT_TRUE(fleet.is_first_worker());
  EXPECT_EQ(fleet.worker_num(), 1);
  EXPECT_EQ(fleet.server_num(), 0);
}

TEST(RoleMaker, NamesTheBadVariableAndWhatIsValid) {
  const std::string list = "PADDLE_PSERVERS_IP_PORT_LIST";
  const std::vector<std::pair<Variables, std::string>> cases = {
      {{{"TRAINING_ROLE", ""}}, "TRAINING_ROLE is not set; it must be TRAINER or PSERVER"},
      {{{"TRAINING_ROLE", "worker"}}, "TRAINING_ROLE is 'worker'; it must be TRAINER or PSERVER"},
      {{{"TRAINING_ROLE", ""}, {list, ""}}, "TRAINING_ROLE is not set"},
      {{{list, ""}}, list + " is not set"},
      {{{list, "a"}}, list + " has 'a'; an endpoint must be host:port"},
      {{{list, "a:70000"}}, "port from 1 to 65535"},
      {{{list, "a:1 b:2"}}, "has 'a:1 b:2'"},
      {{{list, "http://a:1"}}, "must be host:port"},
      {{{list, "a:1,a:1"}}, "'a:1' twice"},
      {{{"PADDLE_TRAINERS_NUM", ""}}, "PADDLE_TRAINERS_NUM is not set"},
      {{{"PADDLE_TRAINERS_NUM", "2x"}},
       "PADDLE_TRAINERS_NUM is '2x'; it must be a whole number from 1"},
      {{{"PADDLE_TRAINER_ID", ""}}, "PADDLE_TRAINER_ID is not set"},
      {{{"PADDLE_TRAINER_ID", "3"}},
       "PADDLE_TRAINER_ID is '3'; it must be a whole number from 0 to 2"},
      {{{"PADDLE_TRAINER_ENDPOINTS", "c:1"}}, "has 1 entries, but PADDLE_TRAINERS_NUM is 3"},
      {{{"TRAINING_ROLE", "PSERVER"}}, "POD_IP is not set"},
      {{{"TRAINING_ROLE", "PSERVER"}, {"POD_IP", "a"}, {"PADDLE_PORT", "2"}},
       "give 'a:2', which must be one of"}};
  for (const auto& bad : cases)
    EXPECT_FAILS(kConfiguration, bad.second, from_environment(bad.first));
}

TEST(RoleMaker, ChecksWhatTheUserDefines) {
  EXPECT_FAILS(kConfiguration, "server_endpoints is empty",
               UserDefinedRoleMaker({.worker_num = 1}));
  EXPECT_FAILS(kConfiguration, "worker_num", UserDefinedRoleMaker({.server_endpoints = {"a:1"}}));
  EXPECT_FAILS(kConfiguration, "current_id is '1'",
               UserDefinedRoleMaker({1, Role::kServer, 2, {"a:1"}}));
}

}  // namespace
}  // namespace flotilla
