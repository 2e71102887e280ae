#include "flotilla/pserver/net/rpc/link.h"

#include <utility>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

Link::Link(int id, Listener& listener) : id_(id) { listener.accept(stream_); }

Link::Link(int id, std::unique_ptr<Dialer> dialer)
    : id_(id), key_(random_secret()), dialer_(std::move(dialer)) {
  dialer_->dial(stream_, key_, seconds_dialing());
}

Link::Link(int id, const Link& session)
    : id_(id),
      method_(RpcMethod::kLiveness),
      key_(session.key_),
      dialer_(session.dialer_->for_liveness_call()) {
  dialer_->dial(stream_, key_, seconds_dialing());
}

bool Link::is_liveness_call_of(const Link& session) const {
  return method_ == RpcMethod::kLiveness && !has_ended_ && key_ == session.key_;
}

bool Link::can_be_destroyed() const {
  return has_ended_ && stream_.is_idle() && incoming_.is_empty() && !end_event_;
}

std::string Link::peer() const {
  return !dialer_ && stream_.is_started() ? stream_.peer_address() : "";
}

void Link::send(Message message) {
  if (has_ended_) return;
  if (incoming_.is_trusting()) shared_memory_.place(message);
  outgoing_.push(std::move(message));
  write_if_possible();
}

void Link::close() {
  end({});
  incoming_.clear();
  end_event_.reset();
}

std::optional<LinkEvent> Link::take_event() {
  if (!incoming_.is_empty()) {
    LinkEvent event{id_, incoming_.pop()};
    shared_memory_.note_message_from_peer();
    read_if_possible();
    return event;
  }
  if (!end_event_) return std::nullopt;
  return std::exchange(end_event_, std::nullopt);
}

void Link::advance_time(double seconds, double timeout_seconds, bool is_owner_answering) {
  if (!is_open()) return;
  // A peer cannot prove who it is until the transport's owner has begun to answer.
  const bool is_peer_unauthenticated = is_owner_answering && !dialer_ && !incoming_.is_trusting();
  liveness_.advance(seconds, incoming_.is_full(), is_peer_unauthenticated);

  const std::string_view dial_hint = dialer_ ? dialer_->failure_hint() : std::string_view();
  const bool has_heartbeats = method_ == RpcMethod::kSession || method_ == RpcMethod::kLiveness;
  if (method_ == RpcMethod::kLiveness &&
      liveness_.seconds_since_read() > Liveness::kLivenessCallSeconds) {
    close();
  } else if (auto reason = liveness_.reason_to_end(timeout_seconds, dial_hint)) {
    end(std::move(*reason));
  } else if (dialer_ && dialer_->is_attempt_due(seconds_dialing())) {
    dialer_->dial(stream_, key_, seconds_dialing());
  } else if (has_heartbeats && liveness_.is_heartbeat_due() && outgoing_.is_empty() &&
             stream_.is_started()) {
    outgoing_.push_heartbeat();
    write_if_possible();
  }
}

void Link::read_if_possible() {
  if (!has_ended_ && stream_.can_read() && !incoming_.is_full()) stream_.read();
}

void Link::write_if_possible() {
  if (has_ended_ || !stream_.can_write() || outgoing_.is_empty()) return;
  liveness_.note_write();
  stream_.write(outgoing_.front());
}

void Link::receive_frame() try {
  const std::optional<Frame> frame = stream_.take_frame();
  if (!frame) fail(ErrorCode::kBadData, "a frame that cannot be read");
  incoming_.push(*frame);
} catch (const std::exception& error) {
  end(fmt::format("sent a message that cannot be used: {}", error.what()));
}

void Link::end(std::string reason, bool is_refusal) {
  if (std::exchange(has_ended_, true)) return;
  if (method_ == RpcMethod::kSession) {
    end_event_ =
        LinkEvent{id_, std::nullopt, std::move(reason), liveness_.seconds_since_read(), is_refusal};
  }
  stream_.cancel();
}

void Link::on_started(bool ok) {
  if (has_ended_) return;
  if (dialer_ && ok) {
    read_if_possible();
    write_if_possible();
  } else if (dialer_) {
    if (auto reason = dialer_->handle_failure(seconds_dialing()))
      end(std::move(*reason), /*is_refusal=*/true);
  } else if (ok) {
    method_ = stream_.method();
    key_ = stream_.link_key();
    if (method_ == RpcMethod::kUnknown) {
      stream_.finish_as_unimplemented();
    } else {
      read_if_possible();
    }
  } else {
    end("could not be reached");
  }
}

void Link::on_read(bool ok) {
  if (has_ended_) return;
  if (!ok) {
    end(liveness_.has_heard_peer() ? "broke the connection"
                                   : "closed the connection without answering");
    return;
  }
  liveness_.note_read();
  if (method_ == RpcMethod::kHealthCheck) {
    answer_health_check(stream_);
    return;
  }
  if (method_ == RpcMethod::kSession) receive_frame();
  read_if_possible();
}

void Link::on_written() {
  outgoing_.pop();
  write_if_possible();
}

}  // namespace flotilla
