#pragma once

#include "flotilla/pserver/client/server_links.h"

namespace flotilla {

// Links a trainer of a job without views to each server, and returns when all have accepted its
// rank. The end of any link is the end of the job.
std::unique_ptr<ServerLinks> connect_directly(
    const Job& job, int rank, const std::shared_ptr<const Cancellation>& cancellation);

}  // namespace flotilla
