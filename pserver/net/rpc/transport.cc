#include "flotilla/pserver/net/rpc/transport.h"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <map>
#include <thread>
#include <utility>

#include "flotilla/pserver/net/rpc/link.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/mutex.h"

namespace flotilla {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLongestPoll{20};
constexpr milliseconds kHeartbeatThreadPeriod{50};
constexpr double kLingerSeconds = 2;

// The heartbeat thread handles at most this many completions each time that it wakes, so that a
// busy peer cannot keep the owner's thread from the mutex.
constexpr int kMostBackgroundCompletions = 64;

}  // namespace

// The links and their event loop. The owner's thread and the heartbeat thread take turns at running
// the loop, under the mutex.
class Transport::State {
 public:
  State(const std::string& address, const Credentials& credentials, double timeout_seconds)
      : timeout_seconds_(timeout_seconds),
        tls_(credentials.tls),
        listener_(std::make_unique<Listener>(address, credentials.tls)),
        queue_(listener_->queue()) {
    const MutexLock lock(mutex_);
    awaiting_caller_ = add_link(*listener_);
    heartbeat_thread_ = std::jthread([this](const std::stop_token& stop) { run_heartbeats(stop); });
  }

  State(const std::vector<std::string>& endpoints, const Credentials& credentials,
        double timeout_seconds)
      : timeout_seconds_(timeout_seconds), tls_(credentials.tls), queue_(new_completion_queue()) {
    for (const std::string& endpoint : endpoints) dial(endpoint);
    heartbeat_thread_ = std::jthread([this](const std::stop_token& stop) { run_heartbeats(stop); });
  }

  ~State() {
    heartbeat_thread_ = {};
    const MutexLock lock(mutex_);
    is_closing_ = true;
    // The listener waits for its calls to be destroyed, which happens on this thread.
    const std::future<void> shutdown = std::async(std::launch::async, [this] {
      if (listener_) listener_->shut_down();
    });
    while (!links_.empty()) {
      for (auto& [id, link] : links_) link.close();
      advance(milliseconds(1));
    }
    while (shutdown.wait_for(milliseconds(0)) != std::future_status::ready)
      advance(milliseconds(1));
    drain_completion_queue(*queue_);
  }

  int dial(const std::string& endpoint) ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    return add_link(std::make_unique<Dialer>(endpoint, tls_, *queue_));
  }

  // Calls `action` on the link, unless the link no longer exists.
  template <typename Action>
  void with_link(int id, Action action) ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    if (const auto found = links_.find(id); found != links_.end()) action(found->second);
  }

  std::optional<int> find_link(bool (Link::*predicate)() const) ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    for (const auto& [id, link] : links_) {
      if ((link.*predicate)()) return id;
    }
    return std::nullopt;
  }

  std::optional<LinkEvent> poll() ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    has_been_polled_ = true;
    if (std::optional<LinkEvent> event = take_event()) return event;
    advance(kLongestPoll);
    return take_event();
  }

  std::optional<LinkEvent> poll_at_once() ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    handle_ready_completions();
    return take_event();
  }

 private:
  void handle_ready_completions() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (int i = 0; i < kMostBackgroundCompletions && advance(milliseconds(0)); ++i) {
    }
  }

  // Runs the event loop now and then, whenever the owner's thread is not running it.
  void run_heartbeats(const std::stop_token& stop) ABSL_LOCKS_EXCLUDED(mutex_) {
    Mutex sleep_mutex;  // It guards nothing, but a wait that a stop can end needs a mutex.
    const MutexLock sleep_lock(sleep_mutex);
    std::condition_variable_any sleep;
    const auto is_stopped = [&] { return stop.stop_requested(); };
    while (!sleep.wait_for(sleep_mutex, stop, kHeartbeatThreadPeriod, is_stopped)) {
      if (!mutex_.try_lock()) continue;
      handle_ready_completions();
      mutex_.unlock();
    }
  }

  // Handles one completion, if one comes in time, and then every link's timers. Returns whether a
  // completion came.
  bool advance(milliseconds wait) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool has_completed = run_next_completion(*queue_, wait);
    // A listening transport keeps one link waiting for the next caller.
    if (listener_ && !is_closing_ && !links_.at(awaiting_caller_).awaits_caller())
      awaiting_caller_ = add_link(*listener_);

    const double now = clock_.seconds();
    const double seconds_passed = now - std::exchange(last_advance_, now);
    for (auto& [id, link] : links_) {
      link.advance_time(seconds_passed, timeout_seconds_, has_been_polled_);
      if (link.is_quiet_session()) check_liveness(link);
    }
    std::erase_if(links_, [](const auto& entry) { return entry.second.can_be_destroyed(); });
    return has_completed;
  }

  // Finds out, on a new connection, whether the peer of a quiet session can be reached. The end
  // that dialed the session opens the liveness call, and both ends count its heartbeats.
  void check_liveness(Link& session) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    bool has_liveness_call = false;
    for (const auto& [id, link] : links_) {
      if (!link.is_liveness_call_of(session)) continue;
      has_liveness_call = true;
      session.count_reads_of(link);
    }
    if (!has_liveness_call && session.is_dialed()) add_link(session);
  }

  // The links take turns, so that a busy one cannot starve the others.
  std::optional<LinkEvent> take_event() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    auto next = links_.upper_bound(last_served_);
    for (size_t tried = 0; tried < links_.size(); ++tried, ++next) {
      if (next == links_.end()) next = links_.begin();
      if (std::optional<LinkEvent> event = next->second.take_event()) {
        last_served_ = next->first;
        return event;
      }
    }
    return std::nullopt;
  }

  // `origin` is the second argument of one of Link's constructors.
  template <typename Origin>
  int add_link(Origin&& origin) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const int id = next_id_++;
    links_.try_emplace(id, id, std::forward<Origin>(origin));
    return id;
  }

  const double timeout_seconds_;
  const std::optional<TlsFiles> tls_;
  const std::unique_ptr<Listener> listener_;  // It is null in a transport that connects.
  const std::shared_ptr<grpc::CompletionQueue> queue_;

  Mutex mutex_;
  std::map<int, Link> links_ ABSL_GUARDED_BY(mutex_);
  int next_id_ ABSL_GUARDED_BY(mutex_) = 0;
  int awaiting_caller_ ABSL_GUARDED_BY(mutex_) = 0;
  int last_served_ ABSL_GUARDED_BY(mutex_) = -1;
  bool is_closing_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_been_polled_ ABSL_GUARDED_BY(mutex_) = false;
  AwakeClock clock_ ABSL_GUARDED_BY(mutex_);
  double last_advance_ ABSL_GUARDED_BY(mutex_) = 0;

  std::jthread heartbeat_thread_;
};

Transport Transport::listen(const std::string& address, const Credentials& credentials,
                            double timeout_seconds) {
  return Transport(std::make_unique<State>(address, credentials, timeout_seconds));
}

Transport Transport::connect(const std::vector<std::string>& endpoints,
                             const Credentials& credentials, double timeout_seconds) {
  return Transport(std::make_unique<State>(endpoints, credentials, timeout_seconds));
}

Transport::Transport(std::unique_ptr<State> state) : state_(std::move(state)) {}
Transport::Transport(Transport&&) noexcept = default;
Transport& Transport::operator=(Transport&&) noexcept = default;
Transport::~Transport() = default;

int Transport::dial(const std::string& endpoint) { return state_->dial(endpoint); }

void Transport::trust(int link) {
  state_->with_link(link, [](Link& found) { found.trust(); });
}

std::string Transport::peer(int link) const {
  std::string address;
  state_->with_link(link, [&](const Link& found) { address = found.peer(); });
  return address;
}

double Transport::seconds_silent(int link) const {
  double seconds = 0;
  state_->with_link(link, [&](const Link& found) { seconds = found.seconds_silent(); });
  return seconds;
}

void Transport::send(int link, Message message) {
  state_->with_link(link, [&](Link& found) { found.send(std::move(message)); });
}

std::optional<int> Transport::sending_link() const { return state_->find_link(&Link::is_sending); }

std::optional<LinkEvent> Transport::poll() { return state_->poll(); }

std::optional<LinkEvent> Transport::poll_at_once() { return state_->poll_at_once(); }

void Transport::close(int link) {
  state_->with_link(link, [](Link& found) { found.close(); });
}

void Transport::linger() {
  AwakeClock clock;
  while (state_->find_link(&Link::is_open_session) && clock.seconds() < kLingerSeconds) {
    const std::optional<LinkEvent> event = poll();
    if (event && event->message && event->message->envelope.has_failure()) close(event->link);
  }
}

Message failure_message(const std::string& reason, bool refused) {
  Message message;
  message.envelope.mutable_failure()->set_reason(reason);
  message.envelope.mutable_failure()->set_refused(refused);
  return message;
}

}  // namespace flotilla
