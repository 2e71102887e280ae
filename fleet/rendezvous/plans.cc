#include "flotilla/fleet/rendezvous/plans.h"

#include <algorithm>
#include <set>

#include "flotilla/fleet/rendezvous/layout.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

using OfferOf = const proto::Join::Offer& (proto::Join::*)() const;
using GroupOf = proto::Plan::Group* (proto::Plan::*)();

bool is_valid_offer(const proto::Join::Offer& offer) {
  return offer.ports_size() <= kMostOfEachRoleOnAMachine &&
         std::ranges::all_of(offer.ports(),
                             [](int port) { return port > 0 && port <= UINT16_MAX; });
}

// Returns, for each rank, the index in `joins` of the machine that gets it.
std::vector<size_t> in_rank_order(std::span<const proto::Join> joins) {
  const size_t unassigned = joins.size();
  std::vector<size_t> order(joins.size(), unassigned);
  std::vector<size_t> unranked;
  for (size_t i = 0; i < joins.size(); ++i) {
    if (joins[i].has_rank()) {
      order[joins[i].rank()] = i;
    } else {
      unranked.push_back(i);
    }
  }
  std::ranges::stable_sort(unranked, {}, [&](size_t i) {
    return std::pair(!joins[i].is_beside_master(), joins[i].host());
  });
  auto next = unranked.begin();
  for (size_t& index : order) {
    if (index == unassigned) index = *next++;
  }
  return order;
}

// Numbers the processes of one role in the order of their machines' ranks, and writes that role's
// group into every plan. Returns the role's endpoints.
Endpoints assign_processes(std::span<const proto::Join> joins, const std::vector<size_t>& order,
                           OfferOf offer_of, GroupOf group_of, std::vector<proto::Plan>& plans) {
  const bool needs_spares = std::ranges::all_of(joins, [&](const proto::Join& join) {
    return (join.*offer_of)().is_spare() || (join.*offer_of)().ports().empty();
  });
  Endpoints endpoints;
  for (const size_t i : order) {
    const proto::Join::Offer& offer = (joins[i].*offer_of)();
    if (offer.is_spare() && !needs_spares) continue;
    for (const int port : offer.ports()) {
      (plans[i].*group_of)()->add_local_indices(static_cast<int>(endpoints.size()));
      endpoints.push_back(endpoint_at(joins[i].host(), port));
    }
  }
  for (proto::Plan& plan : plans)
    (plan.*group_of)()->mutable_endpoints()->Assign(endpoints.begin(), endpoints.end());
  return endpoints;
}

std::string first_few(std::vector<std::string> names) {
  constexpr size_t kMostListed = 8;
  if (names.size() <= kMostListed) return join(names);
  const size_t more = names.size() - kMostListed;
  names.resize(kMostListed);
  return fmt::format("{} and {} more", join(names), more);
}

}  // namespace

std::optional<std::string> reason_to_refuse_join(const proto::Join& join,
                                                 const proto::Join& own_join) {
  if (join.job_id() != own_join.job_id())
    return fmt::format("the master's job id is not {}", quote(join.job_id()));
  if (join.size() != own_join.size())
    return fmt::format(
        "it counts {} in the job, and the master counts {} (--nnodes, or the scheduler's tasks)",
        join.size(), own_join.size());
  if (join.has_rank() && (join.rank() < 0 || join.rank() >= own_join.size()))
    return fmt::format("there is no rank {} among {}", join.rank(), own_join.size());
  if (!is_host(join.host()) || !is_valid_offer(join.servers()) ||
      !is_valid_offer(join.trainers()) || join.restarts() < 0 || join.restarts() == INT32_MAX ||
      join.forgiven_restarts() < 0 || join.forgiven_restarts() > join.restarts())
    return "its host, its ports or its number of restarts cannot be used";
  return std::nullopt;
}

std::vector<proto::Plan> plans_for(std::span<const proto::Join> joins) {
  const std::vector<size_t> order = in_rank_order(joins);
  const int restarts = std::ranges::max(joins, {}, &proto::Join::restarts).restarts();
  const int forgiven =
      std::ranges::max(joins, {}, &proto::Join::forgiven_restarts).forgiven_restarts();
  std::vector<proto::Plan> plans(joins.size());
  for (int rank = 0; rank < std::ssize(order); ++rank) {
    plans[order[rank]].set_rank(rank);
    plans[order[rank]].set_restarts(restarts);
    plans[order[rank]].set_forgiven_restarts(forgiven);
  }
  const Endpoints servers =
      assign_processes(joins, order, &proto::Join::servers, &proto::Plan::mutable_servers, plans);
  const Endpoints trainers =
      assign_processes(joins, order, &proto::Join::trainers, &proto::Plan::mutable_trainers, plans);
  if (servers.empty() || trainers.empty() || trainers.size() > kMostTrainers) {
    fail(ErrorCode::kConfiguration,
         "the job would have {} servers and {} trainers; it needs both, and at most {} trainers",
         servers.size(), trainers.size(), kMostTrainers);
  }
  expect_distinct_endpoints(servers, "the job's list of servers");
  return plans;
}

std::string describe_join_progress(std::span<const proto::Join> joins,
                                   std::string_view participant_noun) {
  const int size = joins.front().size();
  std::set<std::string> hosts;
  std::set<int> ranks;
  for (const proto::Join& machine : joins) {
    hosts.insert(machine.host());
    if (machine.has_rank()) ranks.insert(machine.rank());
  }
  // The missing ranks are known only if every machine has asked for its rank.
  const bool are_all_ranked = ranks.size() == joins.size();
  std::vector<std::string> absent;
  for (int rank = 0; are_all_ranked && rank < size; ++rank) {
    if (!ranks.contains(rank)) absent.push_back(std::to_string(rank));
  }
  return fmt::format("{} of {} {}s joined, from {}{}", joins.size(), size, participant_noun,
                     first_few({hosts.begin(), hosts.end()}),
                     absent.empty() ? "" : "; missing: rank " + first_few(absent));
}

}  // namespace flotilla
