#include "flotilla/pserver/client/slice_links.h"

#include "flotilla/pserver/client/partition_session.h"
#include "flotilla/pserver/client/step_timer.h"
#include "flotilla/pserver/protocol/wait_notices.h"

namespace flotilla {
namespace {

// The view that removes a killed server comes well within this time.
constexpr double kSecondsToAwaitView = 0.5;

class SliceLinks final : public ServerLinks {
 public:
  SliceLinks(Job job, std::shared_ptr<TrainerMember> member, SliceTerm slice, bool is_pinned)
      : job_(std::move(job)), member_(std::move(member)), slice_(slice), is_pinned_(is_pinned) {
    for (int partition = 0; partition < job_.server_count(); ++partition)
      sessions_.emplace_back(partition);
    follow_view();
  }

  bool is_loaded() const override { return member_->are_servers_loaded(); }

  void send(int partition, Message request) override {
    if (partition == 0) {
      if (const auto seconds = timer_.note_request(request.envelope)) member_->note_step(*seconds);
    }
    sessions_[partition].add(std::move(request));
    send_unsent();
  }

  std::optional<int> sending_to() const override {
    const std::optional<int> busy = transport_.sending_link();
    for (const PartitionSession& session : sessions_) {
      if (session.has_unsent() || links_.at(session.primary()).number == busy)
        return session.primary();
    }
    return std::nullopt;
  }

  std::optional<Answer> poll() override {
    follow_view();
    expect_primaries();
    std::optional<LinkEvent> event = transport_.poll();
    if (!event) return std::nullopt;
    auto& [index, link] = *std::ranges::find(links_, event->link,
                                             [](const auto& entry) { return entry.second.number; });
    if (link.call || !event->message) {
      advance_link(index, link, *event);
      return std::nullopt;
    }
    const int partition = event->message->envelope.route().partition();
    if (partition < 0 || partition >= job_.server_count())
      fail(ErrorCode::kBadData, "a server answered for partition {}", partition);
    if (!sessions_[partition].accept(*event->message)) return std::nullopt;
    timer_.note_answer();
    return Answer{partition, *std::move(event->message)};
  }

  // Until a view says that the slice has finished, the loss of this process would repeat its end.
  void leave() override {
    member_->note_finished(slice_);
    for (follow_view(); !view_->slices(slice_.slice).is_finished(); follow_view())
      member_->wait_for_change(changes_seen_);
    if (is_pinned_) member_->leave();
  }

  // A trainer that fails while it rejoins has changed nothing, so another may try.
  void abort(const Error& error) override {
    if (is_pinned_ && (slice_.term == 1 || sessions_.front().has_resumed()))
      member_->fail_job(error);
  }

 private:
  struct Link {
    MemberId server;
    int64_t server_since;
    int number;
    std::optional<MemberCall> call;  // It is set until the link can be used.
    std::optional<double> ended_at = {};
    std::string end_reason = {};
  };

  void follow_view() {
    const int64_t changes = member_->changes();
    if (std::exchange(changes_seen_, changes) == changes) return;
    view_ = member_->view();
    if (!member_->owns(*view_, slice_))
      fail(ErrorCode::kPeerLost, "slice {} has gone to another trainer", slice_.slice);
    for (PartitionSession& session : sessions_) session.follow(*view_);
    std::erase_if(links_, [&](const auto& entry) {
      const auto& [index, link] = entry;
      const bool is_used = std::ranges::count(sessions_, index, &PartitionSession::primary) != 0 &&
                           find_server(*view_, index)->id() == link.server &&
                           find_server(*view_, index)->since() == link.server_since;
      if (!is_used) transport_.close(link.number);
      return !is_used;
    });
    for (const PartitionSession& session : sessions_) {
      if (!links_.contains(session.primary())) dial(session.primary());
    }
    send_unsent();
  }

  void dial(int index) {
    proto::Introduction own;
    own.mutable_slice()->set_number(slice_.slice);
    own.mutable_slice()->set_term(slice_.term);
    MemberCall call(job_, credentials_, transport_, index, std::move(own));
    const proto::Member& server = *find_server(*view_, index);
    links_.emplace(index, Link{server.id(), server.since(), call.link(), std::move(call)});
  }

  // A link that ends is not replaced, since nothing tells which answers were lost with it.
  void advance_link(int index, Link& link, const LinkEvent& event) try {
    if (!link.call) fail(ErrorCode::kPeerLost, "{} {}", job_.server_name(index), event.end_reason);
    if (!link.call->advance(event)) return;
    link.call.reset();
    send_unsent();
  } catch (const Error& error) {
    transport_.close(link.number);
    link.ended_at = clock_.seconds() - event.seconds_silent;
    link.end_reason = error.what();
  }

  // The server of an ended link is almost always lost, and a view says so. If none does, the slice
  // asks for a new term. Its position must have advanced in this one, or else a link that
  // always ends at the same step would keep the job going round for ever.
  void expect_primaries() {
    for (const auto& [index, link] : links_) {
      if (!link.ended_at) continue;
      const double seconds = clock_.seconds() - *link.ended_at;
      if (seconds > job_.timeout_seconds + 1) throw Error(ErrorCode::kPeerLost, link.end_reason);
      if (seconds > kSecondsToAwaitView && sessions_.front().has_advanced() && !is_pinned_)
        member_->note_lost_link(slice_);
    }
  }

  void send_unsent() {
    for (PartitionSession& session : sessions_) {
      const Link& link = links_.at(session.primary());
      if (link.call || link.ended_at) continue;
      while (std::optional<Message> request = session.take_unsent())
        transport_.send(link.number, *std::move(request));
    }
  }

  const Job job_;
  const std::shared_ptr<TrainerMember> member_;
  const SliceTerm slice_;
  const bool is_pinned_;
  const Credentials credentials_ = Credentials::from_environment();
  Transport transport_ = Transport::connect({}, credentials_, job_.timeout_seconds);
  std::shared_ptr<const proto::View> view_;
  int64_t changes_seen_ = -1;
  std::vector<PartitionSession> sessions_;
  std::map<int, Link> links_;  // There is one for each primary, by its index.
  AwakeClock clock_;
  StepTimer timer_;
};

}  // namespace

std::unique_ptr<ServerLinks> connect_slice(const Job& job, std::shared_ptr<TrainerMember> member,
                                           SliceTerm slice) {
  return std::make_unique<SliceLinks>(job, std::move(member), slice, /*is_pinned=*/false);
}

std::unique_ptr<ServerLinks> connect_pinned(const Job& job,
                                            const std::shared_ptr<TrainerMember>& member,
                                            const Cancellation& cancellation) {
  for (WaitNotices notices;;) {
    const int64_t seen = member->changes();
    member->view();  // It throws if the job has failed.
    if (const std::vector<SliceTerm> slices = member->take_new_slices(); !slices.empty())
      return std::make_unique<SliceLinks>(job, member, slices.front(), /*is_pinned=*/true);
    cancellation.check();
    notices.log_if_due([&] { return "other processes or for " + job.server_name(0); });
    member->wait_for_change(seen);
  }
}

}  // namespace flotilla
