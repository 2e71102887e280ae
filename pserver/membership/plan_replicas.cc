// Keeps each partition's chain of replicas as long as the job asks for.
#include "flotilla/pserver/membership/planning.h"

namespace flotilla {

void note_finished_copies(ViewDraft& draft) {
  for (int number = 0; number < draft.next.partitions_size(); ++number) {
    auto& chain = *draft.next.mutable_partitions(number)->mutable_chain();
    proto::View::Replica& last = chain[chain.size() - 1];
    if (!last.is_copying()) continue;
    const Peer& source =
        draft.peer(find_server(draft.next, chain[chain.size() - 2].server())->id());
    for (const auto& copy : source.status.copies()) {
      if (copy.partition() != number || copy.joined() != last.joined()) continue;
      last.set_is_copying(false);
      draft.note(fmt::format("server {} has a copy of partition {}, which now has {} of {}",
                             last.server(), number, chain.size(), draft.job.replicas));
    }
  }
}

bool has_other_copies(const proto::View& view, int server) {
  return std::ranges::all_of(view.partitions(), [&](const proto::View::Partition& partition) {
    return std::ranges::any_of(partition.chain(), [&](const proto::View::Replica& replica) {
      return replica.server() != server && !replica.is_copying();
    });
  });
}

void remove_replicas(ViewDraft& draft, int server) {
  for (proto::View::Partition& partition : *draft.next.mutable_partitions()) {
    auto& chain = *partition.mutable_chain();
    const auto own = std::ranges::find(chain, server, &proto::View::Replica::server);
    if (own == chain.end()) continue;
    if (own == chain.begin()) partition.set_primary_since(draft.next.number());
    chain.erase(own);
    // A copy begins again, since this server may have been its source.
    proto::View::Replica& last = chain[chain.size() - 1];
    if (last.is_copying()) last.set_joined(draft.next.number());
  }
}

void begin_copies(ViewDraft& draft) {
  for (int number = 0; number < draft.next.partitions_size(); ++number) {
    auto& chain = *draft.next.mutable_partitions(number)->mutable_chain();
    if (chain.size() == draft.job.replicas || chain[chain.size() - 1].is_copying()) continue;
    for (const int server : servers_for_partition(draft.job, number)) {
      if (find_server(draft.next, server) == nullptr ||
          std::ranges::count(chain, server, &proto::View::Replica::server) != 0)
        continue;
      proto::View::Replica& added = *chain.Add();
      added.set_server(server);
      added.set_joined(draft.next.number());
      added.set_is_copying(true);
      break;
    }
  }
}

}  // namespace flotilla
