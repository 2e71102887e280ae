#include "flotilla/pserver/replication/chain_link.h"

namespace flotilla {

void ChainLink::set_successor(const std::optional<Successor>& successor) {
  const bool is_same = successor && stage_ != Stage::kNone && successor->id == successor_.id &&
                       successor->joined == successor_.joined;
  successor_ = successor.value_or(Successor());
  if (is_same) return;
  stage_ = !successor ? Stage::kNone : successor->is_copying ? Stage::kCopyIsDue : Stage::kInSync;
  begin_again();
}

void ChainLink::note_new_link(MemberId peer) {
  if (stage_ == Stage::kNone || peer != successor_.id) return;
  if (stage_ != Stage::kInSync) stage_ = Stage::kCopyIsDue;
  begin_again();
}

void ChainLink::begin_again() {
  if (stage_ != Stage::kInSync) unacknowledged_.clear();
  for (const Message& entry : unacknowledged_) send(entry);
}

void ChainLink::pass_on(const Message& entry) {
  if (!is_awaited()) return;
  unacknowledged_.push_back(entry);
  send(entry);
}

void ChainLink::note_ack(MemberId sender, const proto::ChainMessage& ack) {
  if (!is_awaited() || sender != successor_.id || ack.joined() != successor_.joined) return;
  acknowledged_ = std::max(acknowledged_, ack.index());
  while (!unacknowledged_.empty() &&
         unacknowledged_.front().envelope.chain().index() <= acknowledged_)
    unacknowledged_.pop_front();
  parts_acknowledged_ = ack.copy_number();
  if (stage_ == Stage::kCopyHasEnded && parts_acknowledged_ == parts_sent_) stage_ = Stage::kInSync;
}

// One part is under way at a time, so a step never waits behind more than one.
void ChainLink::advance_copy(const PartitionServer& source, int64_t log_length) {
  const auto is_between_steps = [&] {
    return source.dispatcher().can_be_copied() && !source.values().awaits_clip();
  };
  if (stage_ == Stage::kCopyIsDue && is_between_steps()) {
    stage_ = Stage::kCopying;
    acknowledged_ = log_length;
    cursor_ = {};
    send_copy(proto::ChainMessage::BEGIN_COPY, source.dispatcher().state(), log_length);
  } else if (stage_ != Stage::kCopying || parts_acknowledged_ != parts_sent_) {
    return;
  }
  if (std::optional<Message> part = source.values().copy_part(cursor_)) {
    send_copy(proto::ChainMessage::VALUES, *std::move(part), log_length);
  } else if (is_between_steps()) {
    // What the new replica has read for the slices so far came from tables that were not whole.
    stage_ = Stage::kCopyHasEnded;
    send_copy(proto::ChainMessage::END_COPY, source.dispatcher().state(), log_length);
  }
}

std::optional<int64_t> ChainLink::finished_copy() const {
  if (stage_ != Stage::kInSync || !successor_.is_copying) return std::nullopt;
  return successor_.joined;
}

void ChainLink::send_copy(proto::ChainMessage::Kind kind, Message message, int64_t log_length) {
  proto::ChainMessage& head = *message.envelope.mutable_chain();
  head.set_kind(kind);
  head.set_index(log_length);
  head.set_copy_number(++parts_sent_);
  send(std::move(message));
}

void ChainLink::send(Message message) {
  message.envelope.mutable_chain()->set_partition(partition_);
  message.envelope.mutable_chain()->set_joined(successor_.joined);
  send_(successor_.id, std::move(message));
}

}  // namespace flotilla
