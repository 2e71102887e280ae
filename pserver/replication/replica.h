#pragma once

#include "flotilla/pserver/replication/backlog.h"
#include "flotilla/pserver/replication/chain_link.h"

namespace flotilla {

// One server's place in the chain of one partition.
//
// The first of a chain is the primary. It handles the slices' requests, and puts those that change
// anything into a log. The log runs down the chain, and each replica applies it in the same order,
// so all have the same bits. An answer is held back until the last replica has all that came before
// it. A primary that has been replaced gets no more acknowledgements, and so answers nothing new.
//
// It knows no network, and is not thread-safe.
class Replica {
 public:
  struct Callbacks {
    Membership::Send send_to_member;
    std::function<void(int slice, int64_t term, Message)> send_to_slice;
    // Makes a partition's values. Those of a first primary are the ones that the job begins with,
    // and any others are about to be replaced by a copy.
    std::function<std::unique_ptr<PartitionValues>(int partition, bool is_first)> make_values;
  };

  // The job and the callbacks must outlive it. `joined` is as in the view.
  Replica(const Job& job, int partition, int64_t joined, const Callbacks& callbacks);

  int64_t joined() const { return joined_; }
  bool is_primary() const { return primary_since_.has_value(); }

  // Returns null until a copy has begun.
  const PartitionServer* server() const { return server_.get(); }

  // Call it for each new view, with this replica's position in the partition's chain.
  void follow(const proto::View& view, int position);

  // Takes a request that the view's owner of the slice has sent to this primary.
  void receive_request(int slice, Message request);

  void receive_from_chain(MemberId sender, Message message);
  void note_new_link(MemberId peer);

  // Sends what has become due, and throws if the job cannot go on. Call it after every other call,
  // and often.
  void poll();

  std::optional<int64_t> finished_copy() const { return link_.finished_copy(); }

 private:
  struct HeldAnswer {
    int64_t awaited_index;
    int slice;
    int64_t term;
    Message answer;
  };

  void make_server(bool is_first);
  void lead(const proto::View& view);
  void record(int slice, const Message& request);
  void hold_answer(int slice, Message answer);
  void send_answers();
  void take_entry(Message entry);
  void take_copy(const Message& part);
  void acknowledge();

  const Job& job_;
  const int partition_;
  const int64_t joined_;
  const Callbacks& callbacks_;
  std::unique_ptr<PartitionServer> server_;
  ChainLink link_;
  int64_t log_length_ = 0;

  // These are a primary's.
  std::optional<int64_t> primary_since_;
  bool is_preempted_ = false;
  std::vector<bool> awaits_answer_;  // For each slice, whether it has asked this primary.
  int64_t awaited_index_ = 0;        // The last entry that answers must wait for.
  std::deque<HeldAnswer> held_answers_;

  // These are the others'.
  MemberId predecessor_ = 0;
  Backlog backlog_;
  int64_t copy_number_ = 0;
  int64_t index_acknowledged_ = 0;
};

}  // namespace flotilla
