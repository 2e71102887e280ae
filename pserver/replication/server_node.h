#pragma once

#include "flotilla/pserver/replication/replica.h"

namespace flotilla {

// A server of a job with views: its Membership, and the replicas that the view gives it.
//
// It knows no network and reads no clock, so tests can try any schedule. It is not thread-safe.
class ServerNode {
 public:
  // The job must outlive it.
  ServerNode(const Job& job, const proto::Member& self, Replica::Callbacks callbacks);

  // The owner passes on to it what happens to the links between members.
  Membership& membership() { return membership_; }
  const proto::View& view() const { return membership_.view(); }

  // Call it after Membership::note_new_link.
  void note_new_link(MemberId peer);

  void receive_from_chain(MemberId sender, Message message);

  // Drops a request from a slice's former owner, or one that was meant for a former primary.
  void receive_request(int slice, int64_t term, Message request);

  // Does what is due, and throws if the job cannot go on. Call it after every other call, and
  // several times a second.
  void tick(double now);

  // The key is the partition.
  const std::map<int, Replica>& replicas() const { return replicas_; }

 private:
  struct EarlyRequest {
    int slice;
    int64_t term;
    Message request;
  };

  void follow_view();
  void follow_partition(int partition);
  void report_finished_copies();

  const Job& job_;
  const Replica::Callbacks callbacks_;
  Membership membership_;
  int64_t followed_view_ = 0;
  std::map<int, Replica> replicas_;
  std::vector<EarlyRequest>
      early_requests_;  // They are of a view that this server has yet to learn.
};

}  // namespace flotilla
