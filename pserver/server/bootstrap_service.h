#pragma once

#include <functional>
#include <map>

#include "flotilla/pserver/net/rpc/control_client_gate.h"
#include "flotilla/pserver/protocol/job.h"
#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {

// Server 0's side of a bootstrap, in which trainer 0 works out a value that every process needs
// before it can build its program. The service keeps the value while the job runs, for processes
// that start late or start again. bootstrap_client.h is the other side.
//
// The credentials and the transport must outlive it. Only the server's thread uses it.
class BootstrapService {
 public:
  BootstrapService(const Credentials& credentials, Transport& transport);

  // Polls the transport until trainer 0 has sent the value, and returns that. Of the job, only the
  // id, the endpoints and the timeout need be known. Throws kPeerLost if trainer 0 fails or stays
  // away, and tells the processes that are waiting.
  //
  // With replicas, this may be a server that replaces server 0 of a running job. It then finds the
  // value through `ask_others`, which is called now and then, and must soon return.
  using AskOthers = std::function<std::optional<std::string>()>;
  std::string await_value(const Job& job, const Cancellation& cancellation,
                          const AskOthers& ask_others = {});

  // Makes another server offer the value too.
  void keep_value(const Job& job, const std::string& value);

  // Handles the event and returns true if it comes from a bootstrap client. Otherwise returns
  // false.
  bool handle(const LinkEvent& event);

 private:
  void wait_for_writer(const Job& job, const Cancellation& cancellation,
                       const AskOthers& ask_others);
  void handle_request(int link, const proto::BootstrapRequest& request);
  void handle_writer_event(const LinkEvent& event);
  void appoint_writer();
  void send_value(int link);

  Transport& transport_;
  ControlClientGate gate_;
  std::optional<std::string> job_id_;  // It is unset if this server takes part in no bootstrap.
  std::optional<Tensor> value_;
  bool may_appoint_writer_ = false;
  std::map<int, bool> waiting_;  // For each link, whether its process can write the value.
  std::optional<int> writer_;    // The link of the process that has been told to write it.
};

}  // namespace flotilla
