#pragma once

#include <functional>
#include <list>

#include "flotilla/pserver/client/control_client.h"
#include "flotilla/pserver/protocol/job.h"
#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {

// Asks the servers after the first for a bootstrap's value. In a job with replicas they keep it
// too, since server 0 may be away when a process joins. In any other job it asks nobody.
class BootstrapSources {
 public:
  BootstrapSources(const Job& job, const std::string& own_name, std::optional<int> own_server);

  // Returns the value if one of them has sent it, within a few hundredths of a second.
  std::optional<std::string> poll();

 private:
  const Credentials credentials_ = Credentials::from_environment();
  std::list<ControlClient> clients_;
};

// Returns the value that server 0's BootstrapService has, or one of the others. Trainer 0 gives
// `write`, which is called if the server has no value yet. What it throws ends the job. Of the job,
// only the id, the endpoints, the replicas and the timeout need be known.
std::string fetch_bootstrap_value(const Job& job, const std::string& own_name,
                                  const std::function<std::string()>& write,
                                  BootstrapSources& others, const Cancellation& cancellation);

}  // namespace flotilla
