#pragma once

#include "flotilla/pserver/net/auth/token_check.h"
#include "flotilla/pserver/net/rpc/transport.h"
#include "flotilla/pserver/protocol/job.h"

namespace flotilla {

// The calling end of the link of a member or a slice, until both ends have introduced themselves.
//
// The job, the credentials and the transport must outlive it. It is not thread-safe.
class MemberCall {
 public:
  // Dials the server of this index. It fills in the `job` of the introduction.
  MemberCall(const Job& job, const Credentials& credentials, Transport& transport, int server,
             proto::Introduction own);

  int link() const { return link_; }

  // Takes the link's next event, and returns the server's introduction once that has come. Throws
  // kConfiguration if the server refuses this process, and kPeerLost if the call has failed.
  std::optional<proto::Introduction> advance(const LinkEvent& event);

 private:
  const Job& job_;
  Transport& transport_;
  int server_;
  proto::Introduction own_;
  TokenCheck token_check_;
  int link_;
  bool is_trusted_ = false;
};

// Returns why a server must refuse the caller that has introduced itself so, if it must.
std::optional<std::string> reason_to_refuse_member(const Job& job, int server,
                                                   const proto::Introduction& caller);

}  // namespace flotilla
