#include "flotilla/pserver/partition/assignments.h"

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

bool Assignments::note(int rank, const proto::Assign& request, bool is_dense) {
  if (is_sync_) {
    identities_by_rank_[rank].insert(request.identity());
    if (is_dense && !request.pieces().empty())
      last_values_[request.pieces(0)][rank] = request.identity();
  }
  return identities_.insert(request.identity()).second;
}

void Assignments::note_push(int rank) {
  if (is_sync_) pushers_.push_back(rank);
}

void Assignments::end_round() {
  if (!is_sync_) return;
  expect_no_conflict();
  for (const int rank : pushers_) {
    if (identities_.empty() || identities_by_rank_[rank] == identities_) continue;
    fail(
        ErrorCode::kFailedPrecondition,
        "trainer {} took a step while another trainer set a parameter; in sync mode, make the same "
        "call on every trainer, or have all call barrier_worker before and after it",
        rank);
  }
  *this = Assignments(is_sync_);
}

void Assignments::save(proto::DispatcherState& state) const {
  state.mutable_assignments()->Assign(identities_.begin(), identities_.end());
}

void Assignments::restore(const proto::DispatcherState& state) {
  identities_ = {state.assignments().begin(), state.assignments().end()};
}

void Assignments::expect_no_conflict() const {
  for (const auto& [piece, by_rank] : last_values_) {
    const auto& [first_rank, first_value] = *by_rank.begin();
    for (const auto& [rank, value] : by_rank) {
      if (value == first_value) continue;
      fail(ErrorCode::kFailedPrecondition,
           "trainers {} and {} set one parameter to different values, and it can have only one",
           first_rank, rank);
    }
  }
}

}  // namespace flotilla
