#include "flotilla/pserver/membership/view.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "flotilla/pserver/net/address/endpoint.h"

namespace flotilla {

const proto::Member* find_member(const proto::View& view, MemberId id) {
  const auto found = std::ranges::find(view.members(), id, &proto::Member::id);
  return found == view.members().end() ? nullptr : &*found;
}

const proto::Member* find_server(const proto::View& view, int index) {
  const auto found = std::ranges::find_if(view.members(), [&](const proto::Member& member) {
    return member.is_server() && member.index() == index;
  });
  return found == view.members().end() ? nullptr : &*found;
}

std::string member_name(const proto::Member& member) {
  return fmt::format("{} {}{}{}", member.is_server() ? "server" : "trainer", member.index(),
                     member.address().empty() ? "" : " at ", printable(member.address()));
}

int64_t primaries_since(const proto::View& view) {
  int64_t latest = 0;
  for (const auto& partition : view.partitions())
    latest = std::max(latest, partition.primary_since());
  return latest;
}

bool is_job_done(const proto::View& view) {
  return view.number() != 0 && std::ranges::all_of(view.slices(), &proto::View::Slice::is_finished);
}

bool is_quorum(const proto::View& view, const std::set<MemberId>& voters) {
  std::map<int, bool> votes_by_server;
  int votes = 0;
  for (const proto::Member& member : view.members()) {
    const bool has_voted = voters.contains(member.id());
    if (has_voted) ++votes;
    if (member.is_server()) votes_by_server[member.index()] = has_voted;
  }
  bool has_a_whole_partition = false;
  for (const auto& partition : view.partitions()) {
    int copies = 0;
    int voting_copies = 0;
    for (const auto& replica : partition.chain()) {
      if (replica.is_copying()) continue;
      ++copies;
      if (votes_by_server[replica.server()]) ++voting_copies;
    }
    if (voting_copies == 0) return false;
    has_a_whole_partition = has_a_whole_partition || voting_copies == copies;
  }
  const int tie_breaker = !votes_by_server.empty() && votes_by_server.begin()->second ? 1 : 0;
  return has_a_whole_partition || 2 * votes + tie_breaker > view.members_size();
}

void check_view(const proto::View& view, const Job& job) {
  const auto is_known_server = [&](const proto::View::Replica& replica) {
    return replica.server() >= 0 && replica.server() < job.server_count() &&
           find_server(view, replica.server()) != nullptr;
  };
  const auto is_served = [&](const proto::View::Partition& partition) {
    return !partition.chain().empty() && !partition.chain(0).is_copying() &&
           std::ranges::all_of(partition.chain(), is_known_server);
  };
  if (view.partitions_size() != job.server_count() || view.slices_size() != job.trainer_count ||
      !std::ranges::all_of(view.partitions(), is_served))
    fail(ErrorCode::kBadData, "view {} does not fit this job", view.number());
}

std::vector<int> servers_for_partition(const Job& job, int partition) {
  // The servers form a ring in which the hosts take turns.
  std::vector<std::string> hosts;
  std::vector<int> places_on_host;
  std::map<std::string, int> counts;
  for (const std::string& endpoint : job.server_endpoints) {
    hosts.push_back(host_of(endpoint));
    places_on_host.push_back(counts[hosts.back()]++);
  }
  std::vector<int> ring(job.server_count());
  std::iota(ring.begin(), ring.end(), 0);
  std::ranges::stable_sort(ring, {}, [&](int server) { return places_on_host[server]; });
  std::ranges::rotate(ring, std::ranges::find(ring, partition));

  std::vector<int> chosen;
  std::vector<int> on_used_hosts;
  std::set<std::string> used_hosts;
  for (const int server : ring)
    (used_hosts.insert(hosts[server]).second ? chosen : on_used_hosts).push_back(server);
  chosen.insert(chosen.end(), on_used_hosts.begin(), on_used_hosts.end());
  chosen.resize(job.replicas);
  return chosen;
}

}  // namespace flotilla
