#pragma once

#include "flotilla/pserver/replication/replica.h"
#include "flotilla/pserver/server/server.h"

namespace flotilla {

using MakePartitionValues = decltype(Replica::Callbacks::make_values);

// Is the server of this index in a job with views, until every slice has finished. The options must
// have a port. Throws kPeerLost if the job has failed elsewhere, or if this server has left it.
void serve_as_member(Job job, int index, MakePartitionValues make_values,
                     const ServerOptions& options);

}  // namespace flotilla
