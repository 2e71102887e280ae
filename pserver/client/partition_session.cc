#include "flotilla/pserver/client/partition_session.h"

#include "flotilla/pserver/protocol/payload.h"

namespace flotilla {

void PartitionSession::follow(const proto::View& view) {
  const int64_t since = view.partitions(route_.partition()).primary_since();
  if (since != route_.primary_since()) sent_ = 0;
  primary_ = primary_of(view, route_.partition());
  route_.set_primary_since(since);
  route_.set_view(view.number());
  route_.set_run(view.run());
}

void PartitionSession::add(Message request) {
  if (request.envelope.has_position_report()) {
    const proto::PositionReport& report = request.envelope.position_report();
    const int64_t progress = report.pushes() + report.collectives();
    if (!first_progress_) first_progress_ = progress;
    has_advanced_ = progress > *first_progress_;
  }
  request.envelope.mutable_route()->set_sequence(++sequence_);
  requests_.push_back(std::move(request));
}

std::optional<Message> PartitionSession::take_unsent() {
  if (!has_unsent()) return std::nullopt;
  Message request = take_next();
  if (!request.envelope.has_position_report() || !has_unsent()) return request;
  Message carrier = take_next();
  *carrier.envelope.mutable_preceding_report() = append_message(request, carrier.tensors);
  return carrier;
}

bool PartitionSession::holds_last() const {
  return requests_.size() >= 2 && requests_.back().envelope.has_position_report() &&
         requests_[requests_.size() - 2].envelope.has_push();
}

Message PartitionSession::take_next() {
  Message request = requests_[sent_++];
  const int64_t sequence = request.envelope.route().sequence();
  (*request.envelope.mutable_route() = route_).set_sequence(sequence);
  return request;
}

bool PartitionSession::accept(const Message& answer) {
  if (answer.envelope.route().primary_since() != route_.primary_since()) return false;
  for (bool is_answered = false; !is_answered; requests_.pop_front(), --sent_) {
    if (sent_ == 0) fail(ErrorCode::kBadData, "server {} answered out of turn", primary_);
    is_answered = expects_answer(requests_.front().envelope);
  }
  return true;
}

}  // namespace flotilla
