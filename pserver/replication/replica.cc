#include "flotilla/pserver/replication/replica.h"

namespace flotilla {

Replica::Replica(const Job& job, int partition, int64_t joined, const Callbacks& callbacks)
    : job_(job),
      partition_(partition),
      joined_(joined),
      callbacks_(callbacks),
      link_(partition, callbacks.send_to_member),
      awaits_answer_(job.trainer_count),
      backlog_(job.trainer_count,
               [this](int slice, Message entry) { server_->replay(slice, std::move(entry)); }) {
  if (joined == 1) make_server(/*is_first=*/true);
}

void Replica::make_server(bool is_first) {
  server_.reset();
  PartitionServer::Callbacks callbacks{std::bind_front(&Replica::hold_answer, this)};
  if (job_.replicas > 1) callbacks.record = std::bind_front(&Replica::record, this);
  server_ = std::make_unique<PartitionServer>(job_, callbacks_.make_values(partition_, is_first),
                                              std::move(callbacks));
}

void Replica::follow(const proto::View& view, int position) {
  backlog_.apply_all();
  const auto& chain = view.partitions(partition_).chain();
  if (!server_ && !chain[position].is_copying())
    fail(ErrorCode::kInternal, "view {} counts a copy that was never made", view.number());
  std::optional<ChainLink::Successor> successor;
  if (position + 1 < chain.size()) {
    const proto::View::Replica& next = chain[position + 1];
    successor = {find_server(view, next.server())->id(), next.joined(), next.is_copying()};
  }
  link_.set_successor(successor);
  predecessor_ = position == 0 ? 0 : find_server(view, chain[position - 1].server())->id();
  if (position == 0) return lead(view);
  acknowledge();
}

void Replica::lead(const proto::View& view) {
  const int64_t since = view.partitions(partition_).primary_since();
  primary_since_ = since;
  is_preempted_ = view.is_preempted();
  Dispatcher& dispatcher = server_->dispatcher();
  dispatcher.note_primaries(since, primaries_since(view));
  for (int slice = 0; slice < view.slices_size(); ++slice) {
    if (view.slices(slice).term() > dispatcher.term_of(slice)) {
      awaits_answer_[slice] = false;
      server_->note_loss(slice, 0);
      dispatcher.begin_term(slice, view.slices(slice).term());
    }
    if (view.slices(slice).is_finished()) dispatcher.stop(slice);
  }
}

void Replica::receive_request(int slice, Message request) {
  if (expects_answer(request.envelope)) awaits_answer_[slice] = true;
  server_->receive(slice, std::move(request));
}

// A Read is in the log only for the sake of a later Push, so its own answer does not wait for it.
void Replica::record(int slice, const Message& request) {
  if (!is_primary()) return;
  ++log_length_;
  if (!link_.is_awaited()) return;
  Message entry = request;
  proto::ChainMessage& head = *entry.envelope.mutable_chain();
  head.set_index(log_length_);
  head.set_rank(slice);
  head.set_wants_ack(!request.envelope.has_read());
  if (head.wants_ack()) awaited_index_ = log_length_;
  link_.pass_on(entry);
}

void Replica::hold_answer(int slice, Message answer) {
  // A slice that has not yet sent its request to this primary gets the answer when it does.
  if (!is_primary() || !awaits_answer_[slice]) return;
  awaits_answer_[slice] = false;
  // A sync step's values are the same on any primary. In the other modes, an empty entry shows that
  // no newer primary has taken updates which these values lack.
  if (answer.envelope.has_values() && !server_->dispatcher().is_lockstep()) record(slice, {});
  if (is_preempted_) answer.envelope.mutable_checkpoint_status()->set_is_preempted(true);
  answer.envelope.mutable_route()->set_partition(partition_);
  answer.envelope.mutable_route()->set_primary_since(primary_since_.value_or(0));
  held_answers_.push_back(
      {awaited_index_, slice, server_->dispatcher().term_of(slice), std::move(answer)});
  send_answers();
}

void Replica::send_answers() {
  while (!held_answers_.empty() &&
         held_answers_.front().awaited_index <= link_.committed(log_length_)) {
    HeldAnswer& held = held_answers_.front();
    callbacks_.send_to_slice(held.slice, held.term, std::move(held.answer));
    held_answers_.pop_front();
  }
}

void Replica::receive_from_chain(MemberId sender, Message message) {
  const proto::ChainMessage& head = message.envelope.chain();
  if (head.kind() == proto::ChainMessage::ACK) return link_.note_ack(sender, head);
  if (sender != predecessor_ || head.joined() != joined_) return;
  if (head.kind() != proto::ChainMessage::ENTRY) backlog_.apply_all();
  if (head.kind() == proto::ChainMessage::BEGIN_COPY) make_server(/*is_first=*/false);
  if (!server_) return;
  if (head.kind() == proto::ChainMessage::ENTRY) return take_entry(std::move(message));
  take_copy(message);
}

// The entry goes on, and is acknowledged, before it is applied, so all replicas apply it at once.
void Replica::take_entry(Message entry) {
  const proto::ChainMessage head = entry.envelope.chain();
  if (head.index() <= log_length_) return;
  if (head.index() != log_length_ + 1 || head.rank() < 0 || head.rank() >= job_.trainer_count)
    fail(ErrorCode::kBadData, "entry {} of a log cannot follow entry {}", head.index(),
         log_length_);
  ++log_length_;
  link_.pass_on(entry);
  if (head.wants_ack()) {
    awaited_index_ = log_length_;
    if (!link_.is_awaited()) acknowledge();
  }
  entry.envelope.clear_chain();
  if (entry.envelope.body_case() != proto::Envelope::BODY_NOT_SET)
    backlog_.add(head.rank(), std::move(entry));
}

void Replica::take_copy(const Message& part) {
  const proto::ChainMessage& head = part.envelope.chain();
  if (head.kind() == proto::ChainMessage::VALUES) {
    server_->values().take_copy(part);
  } else {
    server_->dispatcher().restore(part);
  }
  log_length_ = head.index();
  copy_number_ = head.copy_number();
  acknowledge();
}

void Replica::note_new_link(MemberId peer) {
  link_.note_new_link(peer);
  if (peer == predecessor_) acknowledge();
}

void Replica::acknowledge() {
  if (!server_) return;
  index_acknowledged_ = link_.committed(log_length_);
  Message ack;
  proto::ChainMessage& head = *ack.envelope.mutable_chain();
  head.set_kind(proto::ChainMessage::ACK);
  head.set_partition(partition_);
  head.set_joined(joined_);
  head.set_index(index_acknowledged_);
  head.set_copy_number(copy_number_);
  callbacks_.send_to_member(predecessor_, std::move(ack));
}

void Replica::poll() {
  if (!server_) return;
  if (link_.is_copying()) backlog_.apply_all();
  link_.advance_copy(*server_, log_length_);
  if (is_primary()) {
    server_->poll();
    send_answers();
  } else if (std::min(link_.committed(log_length_), awaited_index_) > index_acknowledged_) {
    acknowledge();
  }
}

}  // namespace flotilla
