// How the master deals out ranks. It knows no network.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "flotilla/proto/rendezvous.pb.h"

namespace flotilla {

// Why the master that goes with `own` cannot accept this Join, if it cannot.
std::optional<std::string> reason_to_refuse_join(const proto::Join& join, const proto::Join& own);

// One for each Join, of which no two may ask for the same rank. Those that ask for none get the
// free ones: the master's host first, and then by host. Throws if the job would lack a role.
std::vector<proto::Plan> plans_for(std::span<const proto::Join> joins);

// Who has joined, as in "1 of 3 machines joined, from a; missing: rank 1, 2". There must be one.
std::string describe_attendance(std::span<const proto::Join> joins, std::string_view noun);

}  // namespace flotilla
