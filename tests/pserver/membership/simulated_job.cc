#include "flotilla/tests/pserver/membership/simulated_job.h"

#include "flotilla/pserver/client/partition_session.h"
#include "flotilla/tests/pserver/membership/slice_program.h"

namespace flotilla::simulation {
namespace {

constexpr double kTickSeconds = 0.01;

void require(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(invariant);
}

}  // namespace

// It keeps the links between members as PeerLinks does.
class Process {
 public:
  Process(SimulatedJob& world, double delay)
      : world_(world), network_(world.network_), awake_at_(network_.now() + delay) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  virtual ~Process() {
    for (Network::End* end : ends_) network_.close(*end);
  }

  virtual Membership& membership() = 0;
  MemberId id() { return membership().self().id(); }

  bool is_awake() const { return network_.now() >= awake_at_; }
  void freeze(double seconds) { awake_at_ = network_.now() + seconds; }

  void reset_link(MemberId peer) {
    if (const auto found = links_.find(peer); found != links_.end()) lose(*found->second.end);
  }

  void reset_slice_links(MemberId peer) {
    for (Network::End* end : ends_) {
      if (end->slice && end->other->owner == peer) lose(*end);
    }
  }

  void run() {
    clock_ += kTickSeconds;
    dial_servers();
    for (Network::End* end : std::vector(ends_)) {
      while (std::optional<Network::End::Packet> packet = network_.receive(*end)) {
        handle(*end, std::move(packet->message));
        work();
      }
    }
    std::erase_if(ends_, [](const Network::End* end) { return end->is_closed; });
    notice_silence();
    work();
  }

 protected:
  // Does what a real process does after every event.
  virtual void work() = 0;
  virtual void receive(Network::End& end, Message message) = 0;
  virtual void note_new_link(MemberId /*peer*/) {}

  void send_to_member(MemberId peer, Message message) {
    if (const auto found = links_.find(peer); found != links_.end())
      network_.send(*found->second.end, std::move(message));
  }

  // Returns null if the other process cannot be reached now.
  Network::End* dial(Process* other, std::optional<SliceTerm> slice) {
    if (other == nullptr || !other->is_awake() || network_.is_cut(id(), other->id()))
      return nullptr;
    Network::End* end = network_.connect(id(), other->id(), slice);
    ends_.push_back(end);
    other->ends_.push_back(end->other);
    return end;
  }

  SimulatedJob& world_;
  Network& network_;
  double clock_ = 0;  // Like an AwakeClock, it stands still while the process is frozen.

 private:
  struct Link {
    Network::End* end;
    std::optional<int> server;
    double heard_at;
    bool is_silent = false;
  };

  void dial_servers() {
    const proto::Member& self = membership().self();
    const int count = self.is_server() ? self.index() : world_.job_.server_count();
    for (int index = 0; index < count; ++index) {
      const auto is_linked = [&](const auto& entry) { return entry.second.server == index; };
      if (std::ranges::any_of(links_, is_linked) || network_.below(4) != 0) continue;
      Process* server = world_.find_listening_server(index);
      Network::End* end = dial(server, std::nullopt);
      if (end == nullptr) continue;
      server->add_link(*end->other, self);
      add_link(*end, server->membership().self());
    }
  }

  void add_link(Network::End& end, const proto::Member& peer) {
    if (const auto old = links_.find(peer.id()); old != links_.end())
      network_.close(*old->second.end);
    links_.insert_or_assign(
        peer.id(),
        Link{&end, peer.is_server() ? std::optional(peer.index()) : std::nullopt, clock_});
    membership().note_new_link(peer);
    note_new_link(peer.id());
  }

  void handle(Network::End& end, std::optional<Message> message) {
    if (!message) return lose(end);
    if (end.slice || !membership().receive(end.other->owner, message->envelope))
      receive(end, *std::move(message));
  }

  void lose(Network::End& end) {
    network_.close(end);
    if (end.slice) return;
    links_.erase(end.other->owner);
    membership().note_unheard(end.other->owner, "hung up", /*has_hung_up=*/true);
  }

  void notice_silence() {
    for (auto next = links_.begin(); next != links_.end();) {
      auto& [peer, link] = *next++;
      const Process* other = world_.find(peer);
      if (other != nullptr && other->is_awake() && !network_.is_cut(id(), peer))
        link.heard_at = clock_;
      const bool is_silent = clock_ - link.heard_at > world_.job_.failover_seconds;
      const bool was_silent = std::exchange(link.is_silent, is_silent);
      if (was_silent && !membership().waits_for(peer)) {
        network_.close(*link.end);
        links_.erase(MemberId{peer});
      } else if (is_silent && !was_silent) {
        membership().note_unheard(peer, "is silent", /*has_hung_up=*/false);
      } else if (was_silent && !is_silent) {
        membership().note_heard_again(peer);
      }
    }
  }

  double awake_at_;
  std::vector<Network::End*> ends_;
  std::map<MemberId, Link> links_;
};

class ServerProcess final : public Process {
 public:
  ServerProcess(SimulatedJob& world, const proto::Member& self, double delay)
      : Process(world, delay),
        node_(world.job_, self,
              {std::bind_front(&ServerProcess::send_to_member, this),
               std::bind_front(&ServerProcess::send_to_slice, this), [&world](int, bool) {
                 return std::make_unique<TalliedValues>(world.job_.trainer_count *
                                                        SliceProgram::kMostBatches);
               }}) {}

  Membership& membership() override { return node_.membership(); }

  const TalliedValues& values(int partition) const {
    return dynamic_cast<const TalliedValues&>(node_.replicas().at(partition).server()->values());
  }

 private:
  void work() override { node_.tick(clock_); }
  void note_new_link(MemberId peer) override { node_.note_new_link(peer); }

  void receive(Network::End& end, Message message) override {
    if (!end.slice) return node_.receive_from_chain(end.other->owner, std::move(message));
    slice_ends_[{end.slice->slice, end.slice->term}] = &end;
    node_.receive_request(end.slice->slice, end.slice->term, std::move(message));
  }

  void send_to_slice(int slice, int64_t term, Message answer) {
    if (const auto found = slice_ends_.find({slice, term}); found != slice_ends_.end())
      network_.send(*found->second, std::move(answer));
  }

  ServerNode node_;
  std::map<std::pair<int, int64_t>, Network::End*> slice_ends_;
};

// It runs the slices that it is given, as TrainerMember and SliceLinks do.
class TrainerProcess final : public Process {
 public:
  TrainerProcess(SimulatedJob& world, const proto::Member& self, double delay)
      : Process(world, delay),
        membership_(world.job_, self, std::bind_front(&TrainerProcess::send_to_member, this)) {}

  Membership& membership() override { return membership_; }

 private:
  struct Slice {
    SliceTerm term;
    SliceProgram program;
    std::vector<PartitionSession> sessions = {};
    // The key is a server's id, and the view that admitted it.
    std::map<std::pair<MemberId, int64_t>, Network::End*> ends = {};
    std::vector<Message> answers = {};
    std::vector<int64_t> batches_seen = {};  // As they were when the last requests were made.
    int awaited = 0;
    double computes_until = 0;
    bool is_finished = false;
    std::optional<double> unlinked_since = {};
  };

  void work() override {
    const proto::View& view = membership_.view();
    membership_.status().clear_slices();
    for (int number = 0; number < view.slices_size(); ++number) {
      follow_view(number);
      const auto found = slices_.find(number);
      if (found == slices_.end()) continue;
      run_slice(found->second);
      proto::MemberStatus::RunningSlice& running = *membership_.status().add_slices();
      running.set_number(number);
      running.set_term(found->second.term.term);
      running.set_is_finished(found->second.is_finished);
      running.set_has_lost_link(world_.job_.has_slices && has_lost_link(found->second));
    }
    membership_.tick(clock_);
  }

  // It gives a view a moment to remove the link's server. No link here fails again and again, so
  // unlike SliceLinks it need not wait for the slice to have advanced.
  bool has_lost_link(Slice& slice) {
    const bool is_unlinked = std::ranges::any_of(slice.sessions, [&](const auto& session) {
      const proto::Member& server = *find_server(membership_.view(), session.primary());
      const auto found = slice.ends.find({server.id(), server.since()});
      return found != slice.ends.end() && found->second->is_closed;
    });
    if (!is_unlinked) slice.unlinked_since.reset();
    if (is_unlinked && !slice.unlinked_since) slice.unlinked_since = clock_;
    return clock_ - slice.unlinked_since.value_or(clock_) > 0.1;
  }

  void follow_view(int number) {
    const proto::View::Slice& given = membership_.view().slices(number);
    const bool is_own = given.owner() == id() && !given.is_finished();
    const auto old = slices_.find(number);
    if (old != slices_.end() && (!is_own || old->second.term.term != given.term())) {
      for (const auto& [server, end] : old->second.ends) network_.close(*end);
      slices_.erase(old);
    }
    if (!is_own) return;
    Slice& slice =
        slices_
            .try_emplace(number, SliceTerm{number, given.term()}, SliceProgram(world_.job_, number))
            .first->second;
    while (std::ssize(slice.sessions) < world_.job_.server_count())
      slice.sessions.emplace_back(static_cast<int>(slice.sessions.size()));
    for (PartitionSession& session : slice.sessions) session.follow(membership_.view());
  }

  void run_slice(Slice& slice) {
    if (slice.awaited == 0 && !slice.is_finished && clock_ >= slice.computes_until) {
      const std::vector<Message> requests = slice.program.advance(slice.answers);
      for (PartitionSession& session : slice.sessions) {
        for (const Message& request : requests) session.add(request);
      }
      slice.is_finished = requests.empty();
      slice.awaited = slice.is_finished ? 0 : world_.job_.server_count();
      slice.answers.resize(slice.awaited);
      slice.batches_seen = world_.batches_seen_;
    }
    for (PartitionSession& session : slice.sessions) {
      if (!session.has_unsent()) continue;
      const proto::Member& server = *find_server(membership_.view(), session.primary());
      const std::pair key(server.id(), server.since());
      if (!slice.ends.contains(key)) {
        Network::End* end = dial(world_.find(server.id()), slice.term);
        if (end == nullptr) continue;
        slice.ends[key] = end;
      }
      while (std::optional<Message> request = session.take_unsent())
        network_.send(*slice.ends.at(key), std::move(request));
    }
  }

  void receive(Network::End& end, Message answer) override {
    Slice& slice = slices_.at(end.slice.value_or(SliceTerm()).slice);
    const int partition = answer.envelope.route().partition();
    if (!slice.sessions.at(partition).accept(answer)) return;
    // A sync step's values are those of its own step, however late they are read.
    if (answer.envelope.has_values() && world_.job_.mode != Mode::kSync) {
      const int64_t batches = answer.envelope.values().sizes(1);
      require(batches >= slice.batches_seen[partition], "a server gave old values");
      world_.batches_seen_[partition] = std::max(world_.batches_seen_[partition], batches);
    }
    slice.answers[partition] = std::move(answer);
    if (--slice.awaited == 0) slice.computes_until = clock_ + network_.uniform(0, 0.1);
  }

  Membership membership_;
  std::map<int, Slice> slices_;
};

SimulatedJob::SimulatedJob(Job job, uint64_t seed)
    : job_(std::move(job)),
      network_(seed, seed % 2 == 0 ? 0.002 : 0.02),
      batches_seen_(job_.server_count()) {}

SimulatedJob::~SimulatedJob() = default;

MemberId SimulatedJob::start(bool is_server, int index, double delay) {
  proto::Member self;
  // The order of the ids is as arbitrary as that of real ones.
  self.set_id(static_cast<MemberId>(network_.below(1000)) << 32 | ++last_id_);
  self.set_is_server(is_server);
  self.set_index(index);
  self.set_is_pinned(!is_server && !job_.has_slices);
  if (is_server) {
    processes_.push_back(std::make_unique<ServerProcess>(*this, self, delay));
  } else {
    processes_.push_back(std::make_unique<TrainerProcess>(*this, self, delay));
  }
  return self.id();
}

std::vector<proto::Member> SimulatedJob::processes() const {
  std::vector<proto::Member> all;
  all.reserve(processes_.size());
  for (const auto& process : processes_) all.push_back(process->membership().self());
  return all;
}

void SimulatedJob::kill(MemberId id) {
  std::erase_if(processes_, [&](const auto& process) { return process->id() == id; });
}

void SimulatedJob::freeze(MemberId id, double seconds) { find(id)->freeze(seconds); }

void SimulatedJob::reset_link(MemberId one, MemberId other) { find(one)->reset_link(other); }

void SimulatedJob::reset_slice_links(MemberId one, MemberId other) {
  find(one)->reset_slice_links(other);
}

void SimulatedJob::tick() {
  network_.advance(kTickSeconds);
  for (size_t turn = 0; turn < processes_.size() && !is_job_done(view()); ++turn) {
    Process& process = *processes_[turn];
    if (!process.is_awake()) continue;
    try {
      process.run();
    } catch (const Error& error) {
      const proto::Member self = process.membership().self();
      if (error.code() != ErrorCode::kPeerLost) throw std::logic_error(error.what());
      if (find_member(view(), self.id()) != nullptr) throw;
      kill(self.id());
      start(self.is_server(), self.index());
      continue;
    }
    note_view(process.membership().view());
  }
}

void SimulatedJob::note_view(const proto::View& view) {
  if (view.number() != 0 && views_.contains(1) && view.run() != views_.at(1).run())
    fail(ErrorCode::kPeerLost, "every server was lost, and new ones have begun another run");
  const proto::View& known = views_.try_emplace(view.number(), view).first->second;
  require(known.SerializeAsString() == view.SerializeAsString(), "two views have one number");
}

bool SimulatedJob::is_healthy() const {
  const auto is_well = [&](const std::unique_ptr<Process>& process) {
    return process->is_awake() && process->membership().member_since() != 0 &&
           process->membership().view().number() == view().number();
  };
  const auto is_whole = [&](const proto::View::Partition& partition) {
    return partition.chain_size() == job_.replicas && !partition.chain().rbegin()->is_copying();
  };
  return view().members_size() == std::ssize(processes_) &&
         std::ranges::all_of(processes_, is_well) &&
         std::ranges::all_of(view().partitions(), is_whole);
}

int64_t SimulatedJob::check_values() const {
  std::vector<int64_t> once;
  for (int slice = 0; slice < job_.trainer_count; ++slice) {
    for (int batch = 0; batch < SliceProgram::kMostBatches; ++batch)
      once.push_back(batch < SliceProgram::batches_of(slice) ? 1 : 0);
  }
  int64_t hash = 0;
  for (int partition = 0; partition < job_.server_count(); ++partition) {
    std::set<int64_t> hashes;
    for (const proto::View::Replica& replica : view().partitions(partition).chain()) {
      Process* server = find(find_server(view(), replica.server())->id());
      if (server == nullptr || replica.is_copying()) continue;
      const TalliedValues& values = dynamic_cast<ServerProcess&>(*server).values(partition);
      require(values.tallies() == once, "a batch was lost, or applied twice");
      hashes.insert(values.hash());
    }
    if (hashes.empty()) fail(ErrorCode::kPeerLost, "a partition was lost as the job ended");
    require(hashes.size() == 1, "the copies of a partition differ");
    hash = mixed(hash, *hashes.begin());
  }
  return hash;
}

Process* SimulatedJob::find(MemberId id) const {
  for (const auto& process : processes_) {
    if (process->id() == id) return process.get();
  }
  return nullptr;
}

Process* SimulatedJob::find_listening_server(int index) const {
  for (const auto& process : processes_) {
    const proto::Member& self = process->membership().self();
    if (self.is_server() && self.index() == index) return process.get();
  }
  return nullptr;
}

}  // namespace flotilla::simulation
