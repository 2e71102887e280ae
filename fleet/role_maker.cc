#include "flotilla/fleet/role_maker.h"

#include <algorithm>
#include <cctype>
#include <sstream>

#include "flotilla/runtime/environment.h"
#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/text.h"

namespace flotilla {
namespace {

using Endpoints = std::vector<std::string>;

constexpr int kMostTrainers = 65'536;
constexpr const char* kServerList = "PADDLE_PSERVERS_IP_PORT_LIST";
constexpr const char* kTrainerList = "PADDLE_TRAINER_ENDPOINTS";

bool is_endpoint(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return false;
  const std::string_view host = text.substr(0, colon);
  const bool in_brackets = host.starts_with('[') && host.ends_with(']');
  const auto fits_host = [&](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view(in_brackets ? "[]:.%" : "-._").find(c) != std::string_view::npos;
  };
  return std::ranges::all_of(host, fits_host) &&
         parse_number<uint16_t>(text.substr(colon + 1)).value_or(0) != 0;
}

void check_servers(const Endpoints& endpoints, std::string_view source) {
  if (endpoints.empty()) {
    fail(ErrorCode::kConfiguration, "{} is empty; it must list at least one host:port", source);
  }
  for (const std::string& endpoint : endpoints) {
    if (!is_endpoint(endpoint)) {
      fail(ErrorCode::kConfiguration,
           "{} has {}; each entry must be host:port, with a port from 1 to 65535", source,
           quote(endpoint));
    }
    if (std::ranges::count(endpoints, endpoint) > 1) {
      fail(ErrorCode::kConfiguration, "{} has {} twice", source, quote(endpoint));
    }
  }
}

int within(std::string_view name, std::string_view text, int low, int high) {
  const std::optional<int> number = parse_number<int>(text);
  if (!number || *number < low || *number > high) {
    fail(ErrorCode::kConfiguration, "{} is {}; it must be a whole number from {} to {}", name,
         quote(text), low, high);
  }
  return *number;
}

void check_worker_list(const RoleOptions& role, std::string_view list, std::string_view count) {
  if (role.worker_endpoints.empty() || std::ssize(role.worker_endpoints) == role.worker_num) return;
  fail(ErrorCode::kConfiguration, "{} has {} entries, but {} is {}", list,
       role.worker_endpoints.size(), count, role.worker_num);
}

RoleOptions checked(RoleOptions role) {
  check_servers(role.server_endpoints, "server_endpoints");
  if (role.worker_num == 0) role.worker_num = static_cast<int>(role.worker_endpoints.size());
  within("worker_num", std::to_string(role.worker_num), 1, kMostTrainers);
  check_worker_list(role, "worker_endpoints", "worker_num");
  const int peers =
      role.role == Role::kServer ? static_cast<int>(role.server_endpoints.size()) : role.worker_num;
  within("current_id", std::to_string(role.current_id), 0, peers - 1);
  return role;
}

std::string required(const char* name, std::string_view meaning) {
  const std::optional<std::string> value = environment(name);
  if (!value) fail(ErrorCode::kConfiguration, "{} is not set; it must be {}", name, meaning);
  return std::string(trim(*value));
}

Endpoints split_list(const std::string& text) {
  Endpoints entries;
  std::istringstream list(text);
  for (std::string entry; std::getline(list, entry, ',');) {
    if (!trim(entry).empty()) entries.emplace_back(trim(entry));
  }
  return entries;
}

int server_index_in(const Endpoints& servers) {
  if (const auto index = environment("PADDLE_PSERVER_ID")) {
    return within("PADDLE_PSERVER_ID", trim(*index), 0, static_cast<int>(servers.size()) - 1);
  }
  const std::string host = required("POD_IP", fmt::format("this server's host in {}", kServerList));
  const std::string port =
      required("PADDLE_PORT", fmt::format("this server's port in {}", kServerList));
  const auto found = std::ranges::find_if(servers, [&](const std::string& server) {
    return server == host + ":" + port || server == "[" + host + "]:" + port;
  });
  if (found == servers.end()) {
    fail(ErrorCode::kConfiguration, "POD_IP and PADDLE_PORT give {}, which must be one of {}: {}",
         quote(host + ":" + port), kServerList, join(servers));
  }
  return static_cast<int>(found - servers.begin());
}

RoleOptions from_environment() {
  const bool has_peers =
      environment(kServerList) || environment("PADDLE_TRAINERS_NUM").value_or("1") != "1";
  if (!environment("TRAINING_ROLE") && !has_peers) return {.worker_num = 1};
  const std::string name = required(
      "TRAINING_ROLE",
      fmt::format("TRAINER or PSERVER, or else unset {} and PADDLE_TRAINERS_NUM to run alone",
                  kServerList));
  if (name != "TRAINER" && name != "PSERVER") {
    fail(ErrorCode::kConfiguration, "TRAINING_ROLE is {}; it must be TRAINER or PSERVER",
         quote(name));
  }
  RoleOptions role{
      .role = name == "PSERVER" ? Role::kServer : Role::kWorker,
      .server_endpoints = split_list(required(kServerList, "the servers, as host:port,host:port")),
      .worker_endpoints = split_list(environment(kTrainerList).value_or("")),
      .job_id = std::string(trim(environment("PADDLE_JOB_ID").value_or("")))};
  check_servers(role.server_endpoints, kServerList);
  role.worker_num = static_cast<int>(role.worker_endpoints.size());
  if (role.worker_num == 0 || environment("PADDLE_TRAINERS_NUM")) {
    role.worker_num =
        within("PADDLE_TRAINERS_NUM", required("PADDLE_TRAINERS_NUM", "the number of trainers"), 1,
               kMostTrainers);
  }
  check_worker_list(role, kTrainerList, "PADDLE_TRAINERS_NUM");
  role.current_id = role.role == Role::kServer
                        ? server_index_in(role.server_endpoints)
                        : within("PADDLE_TRAINER_ID",
                                 required("PADDLE_TRAINER_ID", "this trainer's rank, from 0"), 0,
                                 role.worker_num - 1);
  return role;
}

}  // namespace

UserDefinedRoleMaker::UserDefinedRoleMaker(const RoleOptions& options)
    : RoleMaker(checked(options)) {}

PaddleCloudRoleMaker::PaddleCloudRoleMaker() : RoleMaker(from_environment()) {}

}  // namespace flotilla
