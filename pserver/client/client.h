#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "flotilla/pserver/net/rpc/transport.h"
#include "flotilla/pserver/protocol/job.h"
#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {

// One trainer's links to all of a job's servers. Use it from one thread at a time.
//
// If a call fails, the servers are told why, the links end, and every later call throws the same.
class Client {
 public:
  // Returns when every server has welcomed this rank.
  Client(Job job, int rank, std::shared_ptr<const Cancellation> cancellation);

  const Job& job() const { return job_; }
  int server_count() const { return job_.server_count(); }

  // Differs once any server has been started again.
  uint64_t lives() const { return lives_; }

  // From the last answers that had any, over all servers.
  const proto::CheckpointNews& news() const { return news_; }

  // Sends requests[i] to server i, unless it is empty, and waits for the answers. Any `followers`
  // are posted right behind the requests.
  std::vector<Message> exchange(std::vector<Message> requests, proto::Envelope::BodyCase answer,
                                std::vector<Message> followers = {});

  // Sends requests that have no answer, likewise, and waits until they are on their way.
  void post(std::vector<Message> requests);

  // Tells the servers that this trainer is done.
  void stop();

  // Ends the job. It does nothing if this trainer has stopped or failed already.
  void abort(const std::string& reason);

 private:
  template <typename Action>
  void guarded(Action action);
  template <typename Take>
  void await(std::set<int> servers, const char* others, Take take);
  void greet(const Credentials& credentials);
  void take_news(const std::vector<Message>& answers);
  [[noreturn]] void fail_out_of_turn(int server) const;
  std::optional<LinkEvent> next_answer();
  void send_each(std::vector<Message> messages);
  void finish_sending();
  void give_up(const Error& error);

  Job job_;
  int rank_;
  std::shared_ptr<const Cancellation> cancellation_;
  std::unique_ptr<Transport> transport_;
  uint64_t lives_ = 0;
  proto::CheckpointNews news_;
  std::optional<Error> ending_;  // What calls throw once there is no transport.
};

}  // namespace flotilla
