#pragma once

#include <map>
#include <set>
#include <vector>

#include "flotilla/proto/rpc.pb.h"

namespace flotilla {

// Keeps track of the values that trainers have set on a server. All trainers run the same program,
// so most of those come once from each, and must be applied once only.
class Assignments {
 public:
  // In sync mode, it throws kFailedPrecondition where the result would depend on timing.
  explicit Assignments(bool is_sync) : is_sync_(is_sync) {}

  // Returns whether the request is the first with its identity. `is_dense` says that it replaces
  // whole pieces.
  bool note(int rank, const proto::Assign& request, bool is_dense);

  void note_push(int rank);

  // Call it after each sync step, and each collective.
  void end_round();

  // In sync mode, only a state between two rounds can be copied to a new replica.
  bool can_be_copied() const { return !is_sync_ || identities_.empty(); }
  void save(proto::DispatcherState& state) const;
  void restore(const proto::DispatcherState& state);

 private:
  void expect_no_conflict() const;

  bool is_sync_;
  std::set<uint64_t> identities_;

  // The rest is only for sync mode, and covers the current round.
  std::map<int, std::set<uint64_t>> identities_by_rank_;
  std::vector<int> pushers_;
  // For each dense piece, the identity of the last value that each rank gave it.
  std::map<int, std::map<int, uint64_t>> last_values_;
};

}  // namespace flotilla
