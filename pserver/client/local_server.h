#pragma once

#include <condition_variable>

#include "flotilla/pserver/client/server_links.h"
#include "flotilla/pserver/partition/partition_server.h"
#include "flotilla/runtime/base/mutex.h"

namespace flotilla {

// The one server of a lone process that runs several slices. It opens no port and has no thread: a
// slice's own thread handles its requests, under a lock. It is thread-safe.
class LocalServer {
 public:
  LocalServer(const Job& job, std::unique_ptr<PartitionValues> values);

  // The server must outlive the links.
  std::unique_ptr<ServerLinks> connect(int rank);

  // Makes every slice's next wait throw kPeerLost with this reason, unless the job has failed
  // before.
  void fail_job(const std::string& reason);

 private:
  class Links;

  template <typename Action>
  void serve(Action action);
  void deliver(int rank, Message answer);
  std::optional<Message> poll(int rank);

  Mutex server_mutex_;
  PartitionServer server_ ABSL_GUARDED_BY(server_mutex_);

  // A slice can take its answer while the server works for another.
  Mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<std::optional<Message>> answers_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::string> failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flotilla
