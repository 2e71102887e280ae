#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "flotilla/pserver/client/exchange_timer.h"
#include "flotilla/pserver/client/server_links.h"
#include "flotilla/runtime/base/background_thread.h"
#include "flotilla/runtime/base/cancellation.h"

namespace flotilla {

// One trainer's exchanges with all of a job's servers. Use it from one thread at a time.
//
// If a call fails, the client tells the servers why and ends the links. Every later call then
// throws the same error.
class Client {
 public:
  // Connects, and returns when every server has accepted this rank.
  Client(Job job, int rank, std::shared_ptr<const Cancellation> cancellation,
         const ConnectToServers& connect);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  const Job& job() const { return job_; }
  int server_count() const { return job_.server_count(); }

  // See ServerLinks.
  uint64_t server_instances_hash() const { return links_->server_instances_hash(); }

  // Returns what server 0 last said about checkpoints, and whether any server has been pre-empted.
  const proto::CheckpointStatus& checkpoint_status() const { return checkpoint_statuses_.front(); }

  // Sends requests[i] to server i, and returns the answers, which must be of the kind `answer`. An
  // empty request is not sent, and gets an empty answer. `posts` are sent right behind the
  // requests, as `post` would send them.
  std::vector<Message> exchange(std::vector<Message> requests, proto::Envelope::BodyCase answer,
                                std::vector<Message> posts = {});

  // When `begin_exchange` sends its requests. The second is in time for their answers to be there
  // when they are likely to be wanted.
  enum class Timing { kAtOnce, kJustInTime };

  // Has another thread send the posts now, and then the requests. Any later call first waits for
  // that thread, so all messages keep their order.
  void begin_exchange(std::vector<Message> posts, std::vector<Message> requests,
                      proto::Envelope::BodyCase answer, Timing timing);

  // Says whether to begin an exchange that could be left out. See ExchangeTimer.
  bool allows_optional_exchange() { return timer_.allows_optional_request(); }

  // Returns the answers of the exchange that was last begun.
  std::vector<Message> finish_exchange();

  // Sends requests[i] to server i unless it is empty, and waits until all have been written. These
  // must be requests that have no answer.
  void post(std::vector<Message> requests);

  // Polls the links for a moment, and throws if one has ended or brings news of a failure.
  void check_links();

  // Tells the servers that this trainer is done, and ends the links.
  void stop();

  // Makes the job fail for this reason. It does nothing if this trainer has stopped or failed.
  void abort(const std::string& reason);

 private:
  template <typename Action>
  void run_or_fail_job(Action action);
  std::vector<Message> send_and_await(std::vector<Message> requests,
                                      proto::Envelope::BodyCase answer, std::vector<Message> posts);
  void await_begun_exchange();
  void abandon_begun_exchange();
  void update_checkpoint_status(const std::vector<Message>& answers);
  void carry_written_parts();
  std::optional<ServerLinks::Answer> poll_for_answer();
  void expect_no_answer();
  void send_each(std::vector<Message> messages);
  void finish_sending();
  void fail_job(const Error& error);

  Job job_;
  std::shared_ptr<const Cancellation> cancellation_;
  std::unique_ptr<ServerLinks> links_;
  std::vector<proto::CheckpointStatus> checkpoint_statuses_;  // The latest of each server.
  int64_t carried_number_ = 0;        // That of the last WrittenParts that this trainer sent.
  std::optional<Error> final_error_;  // Every call throws it once the links have ended.

  // While `begun_` is valid, the background thread alone uses the links and the two members
  // after it.
  std::future<void> begun_;
  std::vector<Message> begun_answers_;
  ExchangeTimer::Seconds begun_round_trip_{0};
  std::chrono::steady_clock::time_point begun_at_;
  std::promise<void> is_wanted_;  // Setting it ends the thread's delay.
  ExchangeTimer timer_;
  std::atomic<bool> is_abandoned_ = false;
  std::optional<BackgroundThread> background_;
};

}  // namespace flotilla
