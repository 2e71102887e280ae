#include "flotilla/pserver/membership/agreement.h"

#include <algorithm>

namespace flotilla {

proto::Vote Agreement::answer(const proto::Vote& request) {
  proto::Vote answer;
  answer.set_view(request.view());
  promised_ = std::max(promised_, request.ballot());
  answer.set_ballot(promised_);
  if (request.ballot() < promised_) {
    answer.set_kind(proto::Vote::REFUSED);
  } else if (request.kind() == proto::Vote::PREPARE) {
    answer.set_kind(proto::Vote::PROMISE);
    answer.set_accepted_ballot(accepted_ballot_);
    *answer.mutable_proposal() = accepted_;
  } else {
    answer.set_kind(proto::Vote::ACCEPTED);
    accepted_ballot_ = request.ballot();
    accepted_ = request.proposal();
  }
  return answer;
}

proto::Vote Agreement::propose(proto::View proposal, int server_index, int server_count) {
  const int64_t round = std::max({ballot_, promised_, highest_refusal_}) / server_count + 1;
  ballot_ = round * server_count + server_index;
  awaited_ = proto::Vote::PROMISE;
  voters_.clear();
  proposal_ = std::move(proposal);
  proposal_ballot_ = 0;
  return request(proto::Vote::PREPARE);
}

Agreement::Progress Agreement::count(const proto::View& view, MemberId voter,
                                     const proto::Vote& answer) {
  if (answer.kind() == proto::Vote::REFUSED)
    highest_refusal_ = std::max(highest_refusal_, answer.ballot());
  if (answer.kind() != awaited_ || answer.ballot() != ballot_) return {};
  // A proposal that a member has accepted may have been chosen, so it takes the place of this one.
  if (answer.accepted_ballot() > proposal_ballot_) {
    proposal_ballot_ = answer.accepted_ballot();
    proposal_ = answer.proposal();
  }
  voters_.insert(voter);
  if (!is_quorum(view, voters_)) return {};
  if (awaited_ == proto::Vote::ACCEPTED) return {.chosen = proposal_};
  awaited_ = proto::Vote::ACCEPTED;
  voters_.clear();
  return {.request = request(proto::Vote::ACCEPT)};
}

proto::Vote Agreement::request(proto::Vote::Kind kind) const {
  proto::Vote vote;
  vote.set_kind(kind);
  vote.set_view(proposal_.number() - 1);
  vote.set_ballot(ballot_);
  if (kind == proto::Vote::ACCEPT) *vote.mutable_proposal() = proposal_;
  return vote;
}

}  // namespace flotilla
