#pragma once

#include <deque>
#include <optional>

#include "flotilla/pserver/membership/membership.h"
#include "flotilla/pserver/partition/partition_server.h"

namespace flotilla {

// One replica's link to the next in its partition's chain. It passes the log on, keeps each entry
// until the rest of the chain has it, and gives a new replica its copy.
//
// A copy needs no snapshot. The new replica follows the log from the start, on tables that are
// still empty, and the tables' rows are put in between the entries. tests/protocol/failover.pml
// checks when each side may rely on the other. It is not thread-safe.
class ChainLink {
 public:
  struct Successor {
    MemberId id;
    int64_t joined;
    bool is_copying;
  };

  ChainLink(int partition, Membership::Send send) : partition_(partition), send_(std::move(send)) {}

  // Call it for each new view. The last replica has no successor.
  void set_successor(const std::optional<Successor>& successor);

  // Sends again what may have been lost with the old link, if that was the successor's.
  void note_new_link(MemberId peer);

  // Takes the log's next entry, whose ChainMessage has its index, rank and `wants_ack`.
  void pass_on(const Message& entry);

  void note_ack(MemberId sender, const proto::ChainMessage& ack);

  // Returns how many of the log's entries every later replica has.
  int64_t committed(int64_t log_length) const { return is_awaited() ? acknowledged_ : log_length; }

  // Returns whether entries are passed on, and have to be acknowledged.
  bool is_awaited() const { return stage_ != Stage::kNone && stage_ != Stage::kCopyIsDue; }

  bool is_copying() const { return stage_ == Stage::kCopyIsDue || stage_ == Stage::kCopying; }

  // Sends the next part of a copy, if one is due. `source` must have applied the whole log.
  void advance_copy(const PartitionServer& source, int64_t log_length);

  // Returns the successor's `joined`, if it has a whole copy that the view does not yet count.
  std::optional<int64_t> finished_copy() const;

 private:
  enum class Stage { kNone, kCopyIsDue, kCopying, kCopyHasEnded, kInSync };

  void send(Message message);
  void send_copy(proto::ChainMessage::Kind kind, Message message, int64_t log_length);
  void begin_again();

  const int partition_;
  Membership::Send send_;
  Successor successor_ = {};
  Stage stage_ = Stage::kNone;

  int64_t acknowledged_ = 0;
  std::deque<Message> unacknowledged_;

  ParameterStore::CopyCursor cursor_;
  int64_t parts_sent_ = 0;
  int64_t parts_acknowledged_ = 0;
};

}  // namespace flotilla
