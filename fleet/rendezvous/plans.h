// The master's decisions: who may join, and who runs what. These functions use no network.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "flotilla/proto/rendezvous.pb.h"

namespace flotilla {

// Returns why the master cannot accept `join`, or nothing if it can. `own_join` is the Join of the
// master's own process.
std::optional<std::string> reason_to_refuse_join(const proto::Join& join,
                                                 const proto::Join& own_join);

// Returns a plan for each Join, in the same order. No two may ask for the same rank. Those that ask
// for no rank get the free ranks: first the master's machine, and then the others by host name.
// Throws kConfiguration if the job could not run, as when it would have no servers or no trainers.
std::vector<proto::Plan> plans_for(std::span<const proto::Join> joins);

// Says who has joined, as in "1 of 3 machines joined, from a; missing: rank 1, 2". `joins` must not
// be empty.
std::string describe_join_progress(std::span<const proto::Join> joins,
                                   std::string_view participant_noun);

}  // namespace flotilla
