#include "flotilla/fleet/role_maker.h"

#include <algorithm>

#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

constexpr const char* kServerList = "PADDLE_PSERVERS_IP_PORT_LIST";
constexpr const char* kTrainerList = "PADDLE_TRAINER_ENDPOINTS";

// `list` and `count` are the names by which the user knows the two settings.
void check_worker_list(const RoleOptions& role, std::string_view list, std::string_view count) {
  if (role.worker_endpoints.empty() || std::ssize(role.worker_endpoints) == role.worker_num) return;
  fail(ErrorCode::kConfiguration, "{} has {} entries, but {} is {}", list,
       role.worker_endpoints.size(), count, role.worker_num);
}

RoleOptions checked_role(RoleOptions role) {
  expect_distinct_endpoints(role.server_endpoints, "server_endpoints");
  if (role.worker_num == 0) role.worker_num = static_cast<int>(role.worker_endpoints.size());
  whole_number_within("worker_num", std::to_string(role.worker_num), 1, kMostTrainers);
  check_worker_list(role, "worker_endpoints", "worker_num");
  const int peers =
      role.role == Role::kServer ? static_cast<int>(role.server_endpoints.size()) : role.worker_num;
  whole_number_within("current_id", std::to_string(role.current_id), 0, peers - 1);
  return role;
}

// Returns the variable's value. `meaning` tells the user what to set it to, if it is not set.
std::string required_variable(const char* name, std::string_view meaning) {
  const std::optional<std::string> value = environment(name);
  if (!value) fail(ErrorCode::kConfiguration, "{} is not set; it must be {}", name, meaning);
  return std::string(trim(*value));
}

int server_index_in(const Endpoints& servers) {
  if (const auto index = environment("PADDLE_PSERVER_ID")) {
    return whole_number_within("PADDLE_PSERVER_ID", *index, 0,
                               static_cast<int>(servers.size()) - 1);
  }
  const std::string host =
      required_variable("POD_IP", fmt::format("this server's host in {}", kServerList));
  const std::string port =
      required_variable("PADDLE_PORT", fmt::format("this server's port in {}", kServerList));
  const auto found = std::ranges::find_if(servers, [&](const std::string& server) {
    return server == host + ":" + port || server == "[" + host + "]:" + port;
  });
  if (found != servers.end()) return static_cast<int>(found - servers.begin());

  // When paddle-operator uses Kubernetes Services, its PADDLE_PORT is not the port in the list. It
  // gives a server's index in PADDLE_TRAINER_ID, though.
  const size_t index =
      parse_number<size_t>(environment("PADDLE_TRAINER_ID").value_or("")).value_or(SIZE_MAX);
  if (environment("PADDLE_TRAINING_ROLE") == "PSERVER" && index < servers.size() &&
      host_of(servers[index]) == host)
    return static_cast<int>(index);
  fail(ErrorCode::kConfiguration, "POD_IP and PADDLE_PORT give {}, which must be one of {}: {}",
       quote(host + ":" + port), kServerList, join(servers));
}

RoleOptions role_from_environment() {
  const bool has_peers =
      environment(kServerList) || environment("PADDLE_TRAINERS_NUM").value_or("1") != "1";
  if (!environment("TRAINING_ROLE") && !has_peers) return {.worker_num = 1};
  const std::string name = required_variable(
      "TRAINING_ROLE",
      fmt::format("TRAINER or PSERVER, or else unset {} and PADDLE_TRAINERS_NUM to run alone",
                  kServerList));
  if (name != "TRAINER" && name != "PSERVER") {
    fail(ErrorCode::kConfiguration, "TRAINING_ROLE is {}; it must be TRAINER or PSERVER",
         quote(name));
  }
  RoleOptions role{.role = name == "PSERVER" ? Role::kServer : Role::kWorker,
                   .server_endpoints = split_endpoints(
                       required_variable(kServerList, "the servers, as host:port,host:port")),
                   .worker_endpoints = split_endpoints(environment(kTrainerList).value_or("")),
                   .job_id = std::string(trim(environment("PADDLE_JOB_ID").value_or("")))};
  expect_distinct_endpoints(role.server_endpoints, kServerList);
  role.worker_num = static_cast<int>(role.worker_endpoints.size());
  if (role.worker_num == 0 || environment("PADDLE_TRAINERS_NUM")) {
    role.worker_num = whole_number_within(
        "PADDLE_TRAINERS_NUM", required_variable("PADDLE_TRAINERS_NUM", "the number of trainers"),
        1, kMostTrainers);
  }
  check_worker_list(role, kTrainerList, "PADDLE_TRAINERS_NUM");
  role.current_id = role.role == Role::kServer
                        ? server_index_in(role.server_endpoints)
                        : whole_number_within(
                              "PADDLE_TRAINER_ID",
                              required_variable("PADDLE_TRAINER_ID", "this trainer's rank, from 0"),
                              0, role.worker_num - 1);
  return role;
}

}  // namespace

UserDefinedRoleMaker::UserDefinedRoleMaker(const RoleOptions& options)
    : RoleMaker(checked_role(options)) {}

PaddleCloudRoleMaker::PaddleCloudRoleMaker() : RoleMaker(role_from_environment()) {}

}  // namespace flotilla
