#pragma once

#include "flotilla/pserver/net/address/endpoint.h"

namespace flotilla {

inline constexpr int kMostTrainers = 65'536;
inline constexpr int kMostOfEachRoleOnAMachine = 256;

// Where a job's processes are, and which of them are this machine's to start.
struct Layout {
  struct Role {
    bool operator==(const Role&) const = default;

    Endpoints endpoints = {};
    std::vector<int> own = {};  // Places in that list.
  };

  bool operator==(const Layout&) const = default;

  bool is_all_here() const {
    return servers.own.size() == servers.endpoints.size() &&
           trainers.own.size() == trainers.endpoints.size();
  }

  Role servers;
  Role trainers;
};

}  // namespace flotilla
