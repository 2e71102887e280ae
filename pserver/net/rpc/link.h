#pragma once

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>

#include <deque>
#include <memory>

#include "flotilla/pserver/net/rpc/framing.h"
#include "flotilla/pserver/net/rpc/route.h"
#include "flotilla/pserver/net/rpc/transport.h"

namespace flotilla {

// One end of one gRPC stream. It is driven by the completions of the operations that it starts,
// and may be destroyed only when `is_spent`. Not thread-safe.
class Link {
 public:
  // The tag of each operation.
  struct Completion {
    void operator()(bool ok) const;

    Link* link;
    void (Link::*handler)(bool);
  };

  // Waits for a peer to call.
  Link(int id, grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue);

  // Calls a peer, as soon as it listens.
  Link(int id, Route route, grpc::CompletionQueue& queue);

  // A pulse of a session that this end has called.
  Link(int id, const Link& session);

  bool awaits_caller() const { return accepted_ && !started_; }
  bool is_open_session() const { return is_open() && purpose_ == Purpose::kSession; }
  bool is_sending() const { return is_open_session() && !outbox_.empty(); }
  bool is_spent() const { return ended_ && operations_ == 0 && inbox_.empty(); }

  double seconds_silent() const { return seconds_since_sign_; }
  std::string peer() const;

  // Whether it is a session whose heartbeats have stopped coming.
  bool is_quiet() const;

  // Returns whether `other` is an open pulse of this session. What it has heard then counts here.
  bool heed(const Link& other);

  void trust() { assembler_.trust(); }
  void send(Message message);
  std::optional<LinkEvent> take_event();

  // Sends a heartbeat if one is due, and ends the link if the peer has been silent too long.
  void keep_alive(double seconds_passed, double timeout_seconds);

  // Ends the link and drops its events.
  void close();

 private:
  // Only a session has events. proto/rpc.proto says what a pulse is for.
  enum class Purpose { kSession, kPulse, kHealthCheck };

  struct Accepted {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream{&context};
  };
  struct Dialled {
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
    grpc::Status status;
  };
  // What outlasts the calls that fail while the peer is not there.
  struct Dialler {
    Route route;
    grpc::CompletionQueue* queue;
    std::optional<double> next_try = {};  // These two count as seconds_since_read_ does.
    std::optional<double> first_rebuff = {};
    std::string hint = {};
  };

  bool is_open() const { return !ended_ && !awaits_caller(); }
  void* begin(Completion& completion);
  void take_call();
  void finish_call(const grpc::Status& status);
  void answer_health_check();
  void dial();
  void read();
  void write();
  void unpack();
  void end(std::string loss, bool is_refusal = false);

  void on_started(bool ok);
  void on_dial_failed(bool ok);
  void on_read(bool ok);
  void on_written(bool ok);
  void on_finished(bool /*ok*/) { ended_ = true; }

  int id_;
  Purpose purpose_ = Purpose::kSession;
  std::string key_;                     // A session and its pulses have the same.
  std::unique_ptr<Accepted> accepted_;  // One of these two is set.
  std::unique_ptr<Dialler> dialler_;
  std::unique_ptr<Dialled> dialled_;
  Completion dial_failed_{this, &Link::on_dial_failed};
  Completion start_done_{this, &Link::on_started};
  Completion read_done_{this, &Link::on_read};
  Completion write_done_{this, &Link::on_written};
  Completion finished_{this, &Link::on_finished};
  int operations_ = 0;
  bool started_ = false;
  bool reading_ = false;
  bool writing_ = false;
  bool heard_ = false;
  bool ended_ = false;
  double seconds_since_read_ = 0;
  double seconds_since_sign_ = 0;  // Of life, here or on a pulse.
  double seconds_since_write_ = 0;
  double seconds_as_stranger_ = 0;
  grpc::ByteBuffer incoming_;
  MessageAssembler assembler_;
  std::deque<LinkEvent> inbox_;
  std::deque<Frame> outbox_;  // The front is being written, if `writing_`.
};

}  // namespace flotilla
