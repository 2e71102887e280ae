#include "flotilla/pserver/client/local_server.h"

namespace flotilla {

// After an error the dispatcher cannot go on, so the job fails before the lock is given up.
template <typename Action>
void LocalServer::serve(Action action) {
  const MutexLock server_lock(server_mutex_);
  {
    const MutexLock lock(mutex_);
    if (failure_) throw Error(ErrorCode::kPeerLost, *failure_);
  }
  try {
    action(server_);
  } catch (const Error& error) {
    fail_job(error.what());
    throw;
  }
}

class LocalServer::Links final : public ServerLinks {
 public:
  Links(LocalServer& server, int rank) : server_(server), rank_(rank) {}

  bool is_loaded() const override { return false; }
  std::optional<int> sending_to() const override { return std::nullopt; }

  void send(int /*server*/, Message request) override {
    server_.serve([&](PartitionServer& server) {
      server.poll();
      server.receive(rank_, std::move(request));
    });
  }

  std::optional<Answer> poll() override {
    std::optional<Message> answer = server_.poll(rank_);
    if (!answer) return std::nullopt;
    return Answer{0, *std::move(answer)};
  }

  void abort(const Error& error) override { server_.fail_job(failure_reason(rank_, error)); }

 private:
  LocalServer& server_;
  int rank_;
};

LocalServer::LocalServer(const Job& job, std::unique_ptr<PartitionValues> values)
    : server_(job, std::move(values), {std::bind_front(&LocalServer::deliver, this)}),
      answers_(job.trainer_count) {}

std::unique_ptr<ServerLinks> LocalServer::connect(int rank) {
  return std::make_unique<Links>(*this, rank);
}

void LocalServer::fail_job(const std::string& reason) {
  const MutexLock lock(mutex_);
  if (!failure_) failure_ = reason;
  changed_.notify_all();
}

void LocalServer::deliver(int rank, Message answer) {
  const MutexLock lock(mutex_);
  answers_[rank] = std::move(answer);
  changed_.notify_all();
}

std::optional<Message> LocalServer::poll(int rank) {
  constexpr std::chrono::milliseconds kLongestSleep{20};
  const MutexLock lock(mutex_);
  changed_.wait_for(mutex_, kLongestSleep,
                    [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return answers_[rank] || failure_; });
  if (!answers_[rank] && failure_) throw Error(ErrorCode::kPeerLost, *failure_);
  return std::exchange(answers_[rank], std::nullopt);
}

}  // namespace flotilla
