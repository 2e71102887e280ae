// Questions about a View, which proto/membership.proto defines.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "flotilla/proto/membership.pb.h"
#include "flotilla/pserver/protocol/job.h"

namespace flotilla {

using MemberId = uint64_t;

// These return null if the view has no such member.
const proto::Member* find_member(const proto::View& view, MemberId id);
const proto::Member* find_server(const proto::View& view, int index);

// Returns a name such as "trainer 1 at 10.0.0.2".
std::string member_name(const proto::Member& member);

inline int primary_of(const proto::View& view, int partition) {
  return view.partitions(partition).chain(0).server();
}

// Returns the number of the view in which any partition last got a new primary.
int64_t primaries_since(const proto::View& view);

// Returns whether every slice has finished.
bool is_job_done(const proto::View& view);

// Returns whether these members may choose the next view. They need a whole copy of every
// partition. They also need either all copies of one partition, or most of the members, among whom
// the lowest server breaks a tie. So any two quorums share a member.
bool is_quorum(const proto::View& view, const std::set<MemberId>& voters);

// Throws kBadData unless the view fits the job, and every index in it is in range.
void check_view(const proto::View& view, const Job& job);

// Returns the servers that are to hold a partition, beginning with the one of its own number. As
// far as possible they are on different hosts, and every server holds as many partitions.
std::vector<int> servers_for_partition(const Job& job, int partition);

}  // namespace flotilla
