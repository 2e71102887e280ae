#pragma once

#include <map>
#include <optional>
#include <vector>

#include "flotilla/pserver/net/rpc/transport.h"

namespace flotilla {

// Records which of a server's links belongs to which owner of which slice. The end of such a link
// means nothing for the job, since only a view takes a slice from its owner.
//
// The transport must outlive it. Only the server's thread uses it.
class SliceRegistry {
 public:
  struct Owner {
    int slice;
    int64_t term;
  };

  SliceRegistry(int slice_count, Transport& transport)
      : transport_(transport), links_(slice_count) {}

  // A slice keeps the link of its highest term, and any other is closed.
  void add(int link, Owner owner) {
    if (const std::optional<int> earlier = links_[owner.slice]) {
      if (owners_.at(*earlier).term > owner.term) return transport_.close(link);
      remove(*earlier);
    }
    links_[owner.slice] = link;
    owners_.emplace(link, owner);
  }

  void remove(int link) {
    transport_.close(link);
    links_[owners_.at(link).slice].reset();
    owners_.erase(link);
  }

  std::optional<Owner> owner_of(int link) const {
    const auto found = owners_.find(link);
    return found == owners_.end() ? std::nullopt : std::optional(found->second);
  }

  // Drops the message unless the owner of this term is connected.
  void send(int slice, int64_t term, Message message) const {
    const std::optional<int> link = links_[slice];
    if (link && owners_.at(*link).term == term) transport_.send(*link, std::move(message));
  }

  std::optional<double> seconds_silent(int slice) const {
    const std::optional<int> link = links_[slice];
    return link ? std::optional(transport_.seconds_silent(*link)) : std::nullopt;
  }

 private:
  Transport& transport_;
  std::vector<std::optional<int>> links_;  // The index is the slice.
  std::map<int, Owner> owners_;            // The key is the link.
};

}  // namespace flotilla
