#include "flotilla/pserver/net/rpc/transport.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "flotilla/pserver/net/rpc/channels.h"
#include "flotilla/pserver/net/rpc/link.h"
#include "flotilla/runtime/base/awake_clock.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLongestPoll{20};
constexpr milliseconds kKeeperPeriod{50};
constexpr double kLingerSeconds = 2;

}  // namespace

class Transport::State {
 public:
  State(const std::string& address, const Credentials& credentials, double timeout_seconds)
      : timeout_seconds_(timeout_seconds) {
    grpc::ServerBuilder builder;
    add_listening_port(builder, address, credentials.tls);
    builder.RegisterAsyncGenericService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (!server_) {
      drain_queue();
      fail(ErrorCode::kIo, "cannot listen on {}: the port is in use", printable(address));
    }
    accept_another();
    start_keeper();
  }

  State(const std::vector<std::string>& endpoints, const Credentials& credentials,
        double timeout_seconds)
      : timeout_seconds_(timeout_seconds), queue_(std::make_unique<grpc::CompletionQueue>()) {
    for (const std::string& endpoint : endpoints) {
      links_.try_emplace(next_id_, next_id_, Route(endpoint, credentials.tls), *queue_);
      ++next_id_;
    }
    start_keeper();
  }

  ~State() {
    keeper_ = {};
    closing_ = true;
    // Shutdown waits for the calls to be destroyed, which happens on this thread.
    const std::future<void> shutdown = std::async(std::launch::async, [this] {
      if (server_) server_->Shutdown(std::chrono::system_clock::now());
    });
    while (!links_.empty()) {
      for (auto& [id, link] : links_) link.close();
      advance(milliseconds(1));
    }
    while (shutdown.wait_for(milliseconds(0)) != std::future_status::ready)
      advance(milliseconds(1));
    drain_queue();
  }

  template <typename Action>
  void with_link(int id, Action action) {
    const std::lock_guard lock(mutex_);
    if (const auto found = links_.find(id); found != links_.end()) action(found->second);
  }

  std::optional<int> find_link(bool (Link::*holds)() const) {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::ranges::find_if(links_, [&](const auto& entry) { return (entry.second.*holds)(); });
    return found == links_.end() ? std::nullopt : std::optional(found->first);
  }

  std::optional<LinkEvent> poll() {
    const std::lock_guard lock(mutex_);
    if (std::optional<LinkEvent> event = take_event()) return event;
    advance(kLongestPoll);
    return take_event();
  }

 private:
  void start_keeper() {
    keeper_ = std::jthread([this](const std::stop_token& stop) {
      std::mutex sleep_mutex;
      std::unique_lock sleep_lock(sleep_mutex);
      std::condition_variable_any alarm;
      while (
          !alarm.wait_for(sleep_lock, stop, kKeeperPeriod, [&] { return stop.stop_requested(); })) {
        const std::unique_lock lock(mutex_, std::try_to_lock);
        // Bounded, so that a busy peer cannot keep the owner out.
        for (int i = 0; lock && i < 64 && advance(milliseconds(0)); ++i) {
        }
      }
    });
  }

  // Handles one completion, if one comes in time.
  bool advance(milliseconds wait) {
    void* tag = nullptr;
    bool ok = false;
    const gpr_timespec deadline = gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                               gpr_time_from_millis(wait.count(), GPR_TIMESPAN));
    const bool completed =
        queue_->AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT;
    if (completed) (*static_cast<Link::Completion*>(tag))(ok);
    if (server_ && !closing_ && !links_.rbegin()->second.awaits_caller()) accept_another();

    const double now = clock_.seconds();
    const double passed = now - std::exchange(last_advance_, now);
    for (auto& [id, link] : links_) {
      link.keep_alive(passed, timeout_seconds_);
      if (link.is_quiet()) take_pulse(link);
    }
    std::erase_if(links_, [](const auto& entry) { return entry.second.is_spent(); });
    return completed;
  }

  // Finds out, on a new connection, whether the peer of a quiet link can be reached.
  void take_pulse(Link& quiet) {
    bool has_pulse_link = false;
    for (const auto& [id, link] : links_) has_pulse_link = quiet.heed(link) || has_pulse_link;
    if (has_pulse_link || server_) return;
    links_.try_emplace(next_id_, next_id_, quiet);
    ++next_id_;
  }

  // The links take turns.
  std::optional<LinkEvent> take_event() {
    auto at = links_.upper_bound(last_served_);
    for (size_t tried = 0; tried < links_.size(); ++tried, ++at) {
      if (at == links_.end()) at = links_.begin();
      if (std::optional<LinkEvent> event = at->second.take_event()) {
        last_served_ = at->first;
        return event;
      }
    }
    return std::nullopt;
  }

  void accept_another() {
    links_.try_emplace(next_id_, next_id_, service_,
                       static_cast<grpc::ServerCompletionQueue&>(*queue_));
    ++next_id_;
  }

  void drain_queue() {
    queue_->Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_->Next(&tag, &ok)) {
    }
  }

  const double timeout_seconds_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::CompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;

  std::mutex mutex_;  // Guards all below it.
  std::map<int, Link> links_;
  int next_id_ = 0;
  int last_served_ = -1;
  bool closing_ = false;
  AwakeClock clock_;
  double last_advance_ = 0;
  std::jthread keeper_;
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

}  // namespace flotilla
