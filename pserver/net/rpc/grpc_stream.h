// The asynchronous operations of one gRPC call, and the queue on which they complete.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "flotilla/pserver/net/rpc/framing.h"

namespace grpc {
class AsyncGenericService;
class Channel;
class CompletionQueue;
class ServerCompletionQueue;
class Status;
}  // namespace grpc

namespace flotilla {

// The gRPC method that a call is for.
enum class RpcMethod {
  kSession,      // Carries a link's messages.
  kLiveness,     // Carries heartbeats for a session that has gone quiet. See proto/rpc.proto.
  kHealthCheck,  // gRPC's standard health check.
  kUnknown,
};

// One end of a bidirectional gRPC call that carries raw frames. Each operation returns at once, and
// `run_next_completion` later reports its result to the observer.
//
// gRPC holds pointers into this object, so it may be destroyed only when `is_idle`. It is not
// thread-safe.
class GrpcStream {
 public:
  class Observer {
   public:
    virtual void on_started(bool ok) = 0;

    // If `ok`, `take_frame` returns what was read. Otherwise the call is over.
    virtual void on_read(bool ok) = 0;

    // This is also called after a write that failed, and `can_write` then stays false. The reason
    // shows in a read, which fails too, but only after it has delivered the peer's last messages.
    virtual void on_written() = 0;

    virtual void on_finished() = 0;

   protected:
    ~Observer() = default;
  };

  // The tag that gRPC hands back when an operation completes.
  struct Operation {
    GrpcStream* stream;
    void (GrpcStream::*complete)(bool ok);
  };

  // The observer must outlive the stream.
  explicit GrpcStream(Observer& observer);
  GrpcStream(const GrpcStream&) = delete;
  GrpcStream& operator=(const GrpcStream&) = delete;
  ~GrpcStream();

  // Waits for the next call that reaches the service.
  void accept(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue);

  // Starts a call, which fails at once if the channel cannot connect. The stream may then be dialed
  // again. `link_key` tells the peer which session a liveness call belongs to.
  void dial(const std::shared_ptr<grpc::Channel>& channel, grpc::CompletionQueue& queue,
            RpcMethod method, const std::string& link_key);

  bool is_started() const { return is_started_; }
  bool is_idle() const { return pending_operations_ == 0; }
  bool can_read() const { return is_started_ && !is_reading_; }
  bool can_write() const { return is_started_ && !is_writing_; }

  void read();

  // Returns the frame of the last read, or nothing if gRPC cannot unpack it.
  std::optional<Frame> take_frame();

  // gRPC sends from the frame's own memory, and shares its ownership until the bytes have gone.
  void write(const Frame& frame);

  // Makes pending operations fail. A stream that waits for a call cancels that call when it comes.
  void cancel();

  // The functions below are only for an accepted call that has started.
  RpcMethod method() const;
  std::string link_key() const;
  std::string peer_address() const;
  void finish(const grpc::Status& status);
  void finish_as_unimplemented();
  void finish_with_reply(const std::string& reply);

 private:
  friend bool run_next_completion(grpc::CompletionQueue& queue, std::chrono::milliseconds wait);

  struct Call;

  void* begin(Operation& operation);
  void complete_start(bool ok);
  void complete_read(bool ok);
  void complete_write(bool ok);
  void complete_finish(bool ok);

  Observer& observer_;
  std::unique_ptr<Call> call_;
  Operation start_{this, &GrpcStream::complete_start};
  Operation read_{this, &GrpcStream::complete_read};
  Operation write_{this, &GrpcStream::complete_write};
  Operation finish_{this, &GrpcStream::complete_finish};
  int pending_operations_ = 0;
  bool is_started_ = false;
  bool is_reading_ = false;
  bool is_writing_ = false;
  bool is_cancelled_ = false;
};

// Call this before using gRPC. Debian's Abseil is a debug build, which records the order of all of
// gRPC's locks. That slows each message, and aborts the process if it suspects a cycle.
void skip_lock_order_checks();

// Returns a queue for streams that dial. A Listener makes the queue for streams that it accepts.
std::shared_ptr<grpc::CompletionQueue> new_completion_queue();

// Waits for one operation to complete, and tells its stream's observer. Returns false if none
// completed in time.
bool run_next_completion(grpc::CompletionQueue& queue, std::chrono::milliseconds wait);

// Shuts the queue down and discards what is left in it, which gRPC requires before destruction.
void drain_completion_queue(grpc::CompletionQueue& queue);

}  // namespace flotilla
