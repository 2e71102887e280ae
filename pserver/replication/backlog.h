#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// The entries of the log that a replica has taken, and has not yet applied.
//
// A sync step's Read is in the log only in case the slice must repeat that step on a new primary.
// Two steps later it never will. So a replica that stays that far behind can skip the reads, which
// are a third of its work.
class Backlog {
 public:
  using Apply = std::function<void(int slice, Message entry)>;

  Backlog(int slices, Apply apply) : apply_(std::move(apply)), last_read_steps_(slices) {}

  // Takes the log's next entry, and applies those that there is no reason to keep.
  void add(int slice, Message entry);

  // Call it before the replica's state is used.
  void apply_all();

 private:
  struct Entry {
    int slice;
    Message message;
  };

  void apply_first();

  Apply apply_;
  std::deque<Entry> entries_;
  std::vector<int64_t> last_read_steps_;  // The index is the slice.
  int64_t newest_step_ = 0;
};

}  // namespace flotilla
