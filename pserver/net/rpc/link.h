#pragma once

#include <memory>
#include <optional>
#include <string>

#include "flotilla/pserver/net/rpc/dialer.h"
#include "flotilla/pserver/net/rpc/grpc_stream.h"
#include "flotilla/pserver/net/rpc/listener.h"
#include "flotilla/pserver/net/rpc/liveness.h"
#include "flotilla/pserver/net/rpc/message_queues.h"
#include "flotilla/pserver/net/rpc/transport.h"

namespace flotilla {

// One end of one call to or from a peer. It connects the parts that do the work: a Listener or a
// Dialer starts its GrpcStream, frames pass between that stream and the two queues, and Liveness
// says when to send a heartbeat or to give up.
//
// Only a session produces events. A liveness call or a health check is handled entirely in here.
//
// The Transport owns its links and calls them under its mutex. It may destroy a link only when
// `can_be_destroyed`.
class Link final : private GrpcStream::Observer {
 public:
  // Waits for a peer to call.
  Link(int id, Listener& listener);

  // Opens a session with the dialer's peer, as soon as that peer listens.
  Link(int id, std::unique_ptr<Dialer> dialer);

  // Opens a liveness call for a session that this end has dialed.
  Link(int id, const Link& session);

  bool is_dialed() const { return dialer_ != nullptr; }
  bool awaits_caller() const { return !dialer_ && !stream_.is_started(); }
  bool is_open_session() const { return is_open() && method_ == RpcMethod::kSession; }
  bool is_sending() const { return is_open_session() && !outgoing_.is_empty(); }
  bool is_quiet_session() const { return is_open_session() && liveness_.is_quiet(); }
  bool is_liveness_call_of(const Link& session) const;
  bool can_be_destroyed() const;

  // The functions in this group do what Transport's functions of the same names describe.
  void trust() { incoming_.trust(); }
  std::string peer() const;
  double seconds_silent() const { return liveness_.seconds_silent(); }
  void send(Message message);
  void close();

  // Returns the next message, or the end of the link once every message has been taken.
  std::optional<LinkEvent> take_event();

  // Advances the timers, and then ends the link, dials again or sends a heartbeat if that is due.
  void advance_time(double seconds, double timeout_seconds, bool is_owner_answering);

  // Counts what `liveness_call` has heard as a sign of life for this session.
  void count_reads_of(const Link& liveness_call) {
    liveness_.count_reads_of(liveness_call.liveness_);
  }

 private:
  bool is_open() const { return !has_ended_ && !awaits_caller(); }

  // No frame is read before a dial succeeds, so until then this is the age of the link.
  double seconds_dialing() const { return liveness_.seconds_since_read(); }

  void read_if_possible();
  void write_if_possible();
  void receive_frame();
  void end(std::string reason, bool is_refusal = false);

  void on_started(bool ok) override;
  void on_read(bool ok) override;
  void on_written() override;
  void on_finished() override { has_ended_ = true; }

  const int id_;
  RpcMethod method_ = RpcMethod::kSession;
  std::string key_;                 // A random key that a session shares with its liveness calls.
  std::unique_ptr<Dialer> dialer_;  // It is null on the end that accepts the call.
  GrpcStream stream_{*this};
  Liveness liveness_;
  SharedMemorySender shared_memory_;
  SendQueue outgoing_;
  ReceiveQueue incoming_;
  bool has_ended_ = false;
  std::optional<LinkEvent> end_event_;  // It is set from the end of a session until it is taken.
};

}  // namespace flotilla
