#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "flotilla/pserver/protocol/job.h"
#include "flotilla/pserver/protocol/message.h"
#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {

// Carries one trainer's requests to each server in order, and brings back the answers. There are
// three kinds: direct_links.h for a job without views, slice_links.h for one with them, and
// local_server.h for the slices of a lone process. Use it from one thread at a time.
class ServerLinks {
 public:
  struct Answer {
    int server;
    Message message;
  };

  virtual ~ServerLinks() = default;

  // Returns whether every server started from saved values.
  virtual bool is_loaded() const = 0;

  // Returns a hash of the random ids that the servers drew when they started, if only the trainers
  // can tell that one was restarted between their connections.
  virtual uint64_t server_instances_hash() const { return 0; }

  virtual void send(int server, Message request) = 0;

  // Returns a server for which something is still waiting to be sent, if there is one.
  virtual std::optional<int> sending_to() const = 0;

  // Returns the next answer if there is one, within a few hundredths of a second. Throws if the
  // trainer cannot go on.
  virtual std::optional<Answer> poll() = 0;

  // Call it once every server has answered Stop.
  virtual void leave() {}

  // Ends the job as failed.
  virtual void abort(const Error& error) = 0;
};

// Makes a trainer's links, and returns when they can be used.
using ConnectToServers = std::function<std::unique_ptr<ServerLinks>(
    const Job& job, int rank, std::shared_ptr<const Cancellation> cancellation)>;

// Returns what the other processes are told of a trainer's error. That for a lost peer is passed on
// unchanged, so that every process names the first cause.
inline std::string failure_reason(int rank, const Error& error) {
  if (error.code() == ErrorCode::kPeerLost) return error.what();
  return fmt::format("trainer {} failed: {}", rank, error.what());
}

[[noreturn]] inline void fail_out_of_turn(const Job& job, int server) {
  fail(ErrorCode::kBadData, "{} answered out of turn", job.server_name(server));
}

}  // namespace flotilla
