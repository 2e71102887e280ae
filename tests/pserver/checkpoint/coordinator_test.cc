// Checkpoints and rejoining under random schedules, with neither network nor disk.
#include <algorithm>
#include <random>
#include <set>

#include "flotilla/pserver/partition/dispatcher.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/tests/support/fake_storage.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

// A push is known by its trainer and its place in that trainer's script.
using Update = std::vector<std::pair<int64_t, int64_t>>;

struct SimulatedServer {
  explicit SimulatedServer(const Job& job)
      : requests(job.trainer_count),
        answers(job.trainer_count),
        dispatcher(
            job.trainer_count,
            make_policy(job, [this](std::span<const Message> pushes) { apply(pushes); }),
            {.read = [](const Message&) { return Message(); },
             .reply = [this](int rank, const Message& answer) { answers[rank] = answer.envelope; }},
            Dispatcher::Checkpoints{&storage, job.mode != Mode::kSync}) {
    storage.on_snapshot = [this] { return write(); };
  }

  void apply(std::span<const Message> pushes) {
    Update& update = history.emplace_back();
    for (const Message& push : pushes)
      update.emplace_back(push.envelope.push().examples(), push.envelope.push().merged());
  }

  proto::CheckpointPart write() const {
    proto::CheckpointPart part;
    part.set_bytes(1);
    part.set_checksum(history.size());
    return part;
  }

  Update first_pushes(size_t updates) const {
    Update all;
    for (size_t i = 0; i < updates; ++i)
      all.insert(all.end(), history[i].begin(), history[i].end());
    std::ranges::sort(all);
    return all;
  }

  std::vector<Update> history;
  std::vector<std::deque<std::optional<proto::Envelope>>> requests;  // Nothing stands for a loss.
  std::vector<std::optional<proto::Envelope>> answers;
  FakeStorage storage;
  Dispatcher dispatcher;
};

// Each trainer follows a script, in which 's' is a step and 'b' a barrier.
class CheckpointSimulation {
 public:
  CheckpointSimulation(Mode mode, uint32_t seed, int pause_percent)
      : scripts_(1 + seed % 4),
        trainers_(scripts_.size()),
        random_(seed),
        pause_percent_(pause_percent),
        is_skewed_(seed % 7 < 4) {
    for (int round = 0; round < 3; ++round) {
      for (std::string& script : scripts_) script += std::string(random_() % 7, 's') + 'b';
    }
    const Job job{
        .trainer_count = static_cast<int>(scripts_.size()), .mode = mode, .staleness = seed % 3};
    for (uint32_t s = 0; s <= seed % 3; ++s) {
      FakeStorage& storage = servers.emplace_back(job).storage;
      storage.on_begin = [this] { is_saving_ = true; };
      storage.is_disk_done = [this] { return disk_() % 6 == 0; };
      storage.on_commit = std::bind_front(&CheckpointSimulation::commit, this);
    }
    for (int rank = 0; rank < job.trainer_count; ++rank) report_position(rank, true);
  }

  // Until nothing can move. Returns false if a loss ended the job.
  bool run(int kills) {
    while (!has_ended_) {
      std::vector<std::function<void()>> moves;
      // The last server of a skewed schedule is slow, so that some messages are very late.
      const bool is_held = is_skewed_ && random_() % 16 != 0;
      for (int rank = 0; is_held && rank < std::ssize(trainers_); ++rank)
        add_moves(rank, servers.size() - 1, moves);
      const bool is_stuck = moves.empty();
      for (int rank = 0; is_stuck && rank < std::ssize(trainers_); ++rank)
        add_moves(rank, servers.size(), moves);
      if (moves.empty()) return true;
      if (kills > 0 && random_() % (is_saving_ ? 4 : 60) == 0) {
        kills -= kill(static_cast<int>(random_() % trainers_.size())) ? 1 : 0;
      } else {
        moves[random_() % moves.size()]();
      }
    }
    return false;
  }

  // Those of the scripts, before these places.
  Update pushes_before(const std::vector<int64_t>& places) const {
    Update all;
    for (int64_t rank = 0; rank < std::ssize(scripts_); ++rank) {
      for (int64_t at = 0; at < (places.empty() ? std::ssize(scripts_[rank]) : places[rank]);
           ++at) {
        if (scripts_[rank][at] == 's') all.emplace_back(rank, at);
      }
    }
    return all;
  }

  std::deque<SimulatedServer> servers;
  int checkpoints = 0;
  int carried = 0;
  int losses = 0;

 private:
  using Answers = std::vector<proto::Envelope>;

  struct Trainer {
    proto::PositionReport at;
    size_t asked = 0;  // How many servers, from the first.
    std::function<void(const Answers&)> then;
    bool is_wanted = false;
    bool is_stopping = false;
  };

  void commit(const std::vector<proto::CheckpointPart>& parts,
              const std::vector<SavedPosition>& positions) {
    std::vector<int64_t> places;
    std::set<int64_t> barriers_passed;
    for (size_t rank = 0; rank < positions.size(); ++rank) {
      places.push_back(positions[rank].head.rows());
      barriers_passed.insert(
          std::count(scripts_[rank].begin(), scripts_[rank].begin() + places.back(), 'b'));
    }
    EXPECT_EQ(barriers_passed.size(), 1);
    for (size_t s = 0; s < parts.size(); ++s) {
      const Update saved = servers[s].first_pushes(parts[s].checksum());
      // A killed trainer's last push may have reached only some servers.
      EXPECT_TRUE(losses == 0 ? saved == pushes_before(places)
                              : std::ranges::includes(saved, pushes_before(places)));
    }
    ++checkpoints;
  }

  void add_moves(int rank, size_t moving_servers, std::vector<std::function<void()>>& moves) {
    const Trainer& trainer = trainers_[rank];
    bool is_answered = trainer.then != nullptr;
    for (size_t s = 0; s < servers.size(); ++s) {
      is_answered = is_answered && (s >= trainer.asked || servers[s].answers[rank]);
      if (s < moving_servers && !servers[s].requests[rank].empty())
        moves.emplace_back([this, s, rank] { deliver(servers[s], rank); });
    }
    if (is_answered) moves.emplace_back([this, rank] { take_answers(rank); });
  }

  void deliver(SimulatedServer& server, int rank) {
    const std::optional<proto::Envelope> request = server.requests[rank].front();
    server.requests[rank].pop_front();
    server.dispatcher.poll();
    if (request) {
      server.dispatcher.receive(rank, {*request, {}});
    } else {
      has_ended_ = !server.dispatcher.note_loss(rank);
      server.answers[rank].reset();
    }
  }

  void take_answers(int rank) {
    Trainer& trainer = trainers_[rank];
    Answers answers;
    for (size_t s = 0; s < trainer.asked; ++s) {
      const auto& waiting = servers[s].requests[rank];
      if (std::ranges::any_of(waiting, [](const auto& one) { return !one; }))
        return;  // For the dead one.
      answers.push_back(servers[s].answers[rank].value_or(proto::Envelope()));
    }
    for (SimulatedServer& server : servers) server.answers[rank].reset();
    trainer.is_wanted = answers.front().checkpoint_status().is_wanted();
    carry_written_parts(rank, answers);
    std::exchange(trainer.then, nullptr)(answers);
  }

  // A Client does this.
  void carry_written_parts(int rank, const Answers& answers) {
    proto::Envelope message;
    proto::WrittenParts& written = *message.mutable_written_parts();
    written.set_number(answers.front().checkpoint_status().awaited_number());
    if (written.number() == 0 || answers.size() != servers.size()) return;
    for (const proto::Envelope& answer : answers) {
      if (answer.checkpoint_status().written_number() != written.number()) return;
      *written.add_parts() = answer.checkpoint_status().written_part();
    }
    servers.front().requests[rank].emplace_back(message);
    ++carried;
  }

  void ask(int rank, size_t count, const proto::Envelope& request,
           std::function<void(const Answers&)> then = nullptr) {
    for (size_t s = 0; s < count; ++s) servers[s].requests[rank].emplace_back(request);
    trainers_[rank].asked = count;
    trainers_[rank].then = std::move(then);
  }

  // Each server gets some of what was on the way. The new process goes on from the earliest report.
  bool kill(int rank) {
    Trainer& trainer = trainers_[rank];
    if (trainer.is_stopping) return false;
    for (SimulatedServer& server : servers) {
      auto& waiting = server.requests[rank];
      const size_t least =
          std::ranges::any_of(waiting, [](const auto& one) { return !one; }) ? waiting.size() : 0;
      waiting.resize(std::max(least, random_() % (waiting.size() + 1)));
      waiting.emplace_back();
    }
    ++losses;
    proto::Envelope load;
    load.mutable_load_checkpoint();
    ask(rank, servers.size(), load, [this, rank](const Answers& answers) {
      trainers_[rank].at =
          std::ranges::min(answers, {},
                           [](const proto::Envelope& answer) {
                             return answer.load_result().position_report().position().rows();
                           })
              .load_result()
              .position_report();
      report_position(rank, true);
    });
    return true;
  }

  void report_position(int rank, bool is_first = false) {
    Trainer& trainer = trainers_[rank];
    const int64_t place = trainer.at.position().rows();
    const bool is_done = place == std::ssize(scripts_[rank]);
    const bool pauses = trainer.is_wanted || static_cast<int>(pauses_() % 100) < pause_percent_;
    if (is_first || is_done || pauses || scripts_[rank][place] == 'b' || place % 3 == 0) {
      proto::Envelope message;
      trainer.at.set_number(trainer.at.number() + 1);
      *message.mutable_position_report() = trainer.at;
      ask(rank, servers.size(), message);
    }
    if (!pauses) return go_on(rank);
    proto::Envelope pause;
    pause.mutable_pause();
    ask(rank, 1, pause, [this, rank](const Answers& answers) {
      handle_pause_result(rank, answers[0].pause_result());
    });
  }

  void handle_pause_result(int rank, const proto::PauseResult& answer) {
    EXPECT_TRUE(losses != 0 || answer.outcome() != proto::PauseResult::DECLINED) << answer.note();
    if (answer.outcome() != proto::PauseResult::LEAD) return go_on(rank);
    proto::Envelope save;
    *save.mutable_write_part() = answer.write_part();
    ask(rank, servers.size(), save, [this, rank](const Answers& parts) {
      proto::Envelope commit;
      for (const proto::Envelope& part : parts)
        *commit.mutable_commit()->add_parts() = part.written_part();
      ask(rank, 1, commit, [this, rank](const Answers& answers) {
        is_saving_ = false;
        handle_pause_result(rank, answers[0].pause_result());
      });
    });
  }

  void go_on(int rank) {
    proto::PositionReport& at = trainers_[rank].at;
    const int64_t place = at.position().rows();
    at.mutable_position()->set_rows(place + 1);
    proto::Envelope request;
    if (place == std::ssize(scripts_[rank])) {
      trainers_[rank].is_stopping = true;
      request.mutable_stop();
      ask(rank, servers.size(), request);
    } else if (scripts_[rank][place] == 'b') {
      request.mutable_collective()->set_number(at.collectives());
      ask(rank, servers.size(), request, [this, rank, &at](const Answers& answers) {
        at.set_collectives(at.collectives() + 1);
        at.set_step(answers[0].released().clock());
        report_position(rank);
      });
    } else {
      request.mutable_read()->set_step(at.step());
      ask(rank, servers.size(), request,
          [this, rank, place](const Answers&) { push(rank, place); });
    }
  }

  void push(int rank, int64_t place) {
    proto::PositionReport& at = trainers_[rank].at;
    proto::Envelope request;
    proto::Push& body = *request.mutable_push();
    body.set_step(at.step());
    body.set_number(at.pushes());
    body.set_examples(rank);
    body.set_merged(place);
    ask(rank, servers.size(), request);
    at.set_step(at.step() + 1);
    at.set_pushes(at.pushes() + 1);
    report_position(rank);
  }

  std::vector<std::string> scripts_;
  std::vector<Trainer> trainers_;
  std::mt19937_64 random_;
  std::mt19937 pauses_{1};
  std::mt19937 disk_{2};
  int pause_percent_;
  bool is_skewed_;
  bool has_ended_ = false;
  bool is_saving_ = false;
};

void expect_each_push_once(const CheckpointSimulation& simulation) {
  for (const SimulatedServer& server : simulation.servers) {
    ASSERT_TRUE(server.dispatcher.all_stopped());
    ASSERT_EQ(server.first_pushes(server.history.size()), simulation.pushes_before({}));
  }
}

TEST(CheckpointProtocol, EveryCheckpointIsConsistentAndNoneChangesASyncJob) {
  for (const Mode mode : {Mode::kSync, Mode::kSsp, Mode::kAsync}) {
    int checkpoints = 0;
    int carried = 0;
    for (uint32_t seed = 0; seed < 120; ++seed) {
      SCOPED_TRACE(seed);
      CheckpointSimulation simulation(mode, seed, 10);
      ASSERT_TRUE(simulation.run(0));
      ASSERT_NO_FATAL_FAILURE(expect_each_push_once(simulation));
      checkpoints += simulation.checkpoints;
      carried += simulation.carried;
      if (mode != Mode::kSync) continue;
      CheckpointSimulation calm(mode, seed, 0);
      calm.run(0);
      ASSERT_EQ(simulation.servers.back().history, calm.servers.front().history);
    }
    EXPECT_GT(checkpoints, 120);
    EXPECT_GT(carried, 10);
  }
}

TEST(CheckpointProtocol, ATrainerThatRejoinsOutOfStepCostsARestartAndNotTheJob) {
  SimulatedServer server({.trainer_count = 2, .mode = Mode::kAsync});
  Message request;
  request.envelope.mutable_collective();
  server.dispatcher.receive(0, request);
  ASSERT_TRUE(server.dispatcher.note_loss(1));
  request.envelope.mutable_collective()->set_kind(proto::Collective::ALL_GATHER);
  EXPECT_FAILS(kPeerLost, "out of step", server.dispatcher.receive(1, request));
}

TEST(CheckpointProtocol, ARequiredCheckpointOutlastsATryThatIsGivenUp) {
  const std::vector<RequestCounts> counts(2);
  std::vector<std::vector<proto::PauseResult::Outcome>> told(2);
  FakeStorage storage;
  CheckpointCoordinator coordinator(counts, storage,
                                    {[&](int rank, const proto::PauseResult& answer) {
                                      told[rank].push_back(answer.outcome());
                                    }});
  const auto lead = [&](uint64_t bytes) {
    ASSERT_TRUE(coordinator.advance({InactiveRanks(2)}));
    proto::Commit commit;
    commit.add_parts()->set_bytes(bytes);
    coordinator.commit(0, commit);
  };
  Message report;
  report.envelope.mutable_position_report()->set_number(1);
  coordinator.record_position(0, report);
  coordinator.record_position(1, report);
  coordinator.pause(0, proto::Pause::REQUIRED);
  coordinator.pause(1, proto::Pause::DUE);
  lead(0);
  coordinator.pause(1, proto::Pause::DUE);
  lead(1);
  using Told = proto::PauseResult;
  EXPECT_THAT(told[0], testing::ElementsAre(Told::LEAD, Told::LEAD, Told::SAVED));
  EXPECT_THAT(told[1], testing::ElementsAre(Told::POSTPONED, Told::SAVED));
}

TEST(CheckpointProtocol, TrainingGoesOnWhileACheckpointIsWrittenAndTheLastToLeaveFinishesIt) {
  const std::vector<RequestCounts> counts(1);
  proto::PauseResult told;
  FakeStorage storage;
  storage.is_disk_done = [] { return false; };
  int commits = 0;
  storage.on_commit = [&](const auto&, const auto&) { ++commits; };
  CheckpointCoordinator coordinator(
      counts, storage, {[&](int, const proto::PauseResult& answer) { told = answer; }});
  Message report;
  report.envelope.mutable_position_report()->set_number(1);
  coordinator.record_position(0, report);
  coordinator.pause(0, proto::Pause::DUE);
  coordinator.advance({InactiveRanks(1)});
  EXPECT_FALSE(told.write_part().waits());
  proto::Commit two_servers;
  for (int server = 0; server < 2; ++server) two_servers.add_parts()->set_is_being_written(true);
  coordinator.commit(0, two_servers);
  coordinator.poll();
  EXPECT_EQ(told.outcome(), proto::PauseResult::BEGUN);
  EXPECT_TRUE(coordinator.status().is_writing());

  coordinator.pause(0, proto::Pause::LEAVING);
  coordinator.advance({InactiveRanks(1)});
  EXPECT_TRUE(told.write_part().waits());
  EXPECT_EQ(told.write_part().number(), 1);
  EXPECT_EQ(commits, 0);
  for (proto::CheckpointPart& part : *two_servers.mutable_parts()) part.set_bytes(1);
  coordinator.commit(0, two_servers);
  coordinator.advance({InactiveRanks(1)});
  EXPECT_EQ(commits, 1);
  EXPECT_EQ(told.outcome(), proto::PauseResult::DECLINED) << "nothing has changed since";
}

TEST(CheckpointProtocol, APreemptedJobEndsWhenALostTrainerLeftNoWholeCheckpoint) {
  const std::vector<RequestCounts> counts(2);
  FakeStorage storage;
  CheckpointCoordinator coordinator(counts, storage, {[](int, const proto::PauseResult&) {}});
  Message report;
  report.envelope.mutable_position_report()->set_number(1);
  coordinator.record_position(0, report);
  coordinator.record_position(1, report);
  coordinator.pause(0, proto::Pause::PREEMPTED);
  ASSERT_TRUE(coordinator.note_loss(1));
  ASSERT_TRUE(coordinator.advance({InactiveRanks(2)}));
  proto::Commit with_an_empty_part;
  with_an_empty_part.add_parts();
  EXPECT_FAILS(kPeerLost, "no checkpoint was saved: trainer 1",
               coordinator.commit(0, with_an_empty_part));
}

TEST(CheckpointProtocol, AKilledTrainerRejoinsAndEveryPushIsAppliedOnce) {
  int survived = 0;
  for (uint32_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    CheckpointSimulation simulation(seed % 5 < 2 ? Mode::kSsp : Mode::kAsync, seed, 25);
    if (!simulation.run(3)) continue;
    ASSERT_NO_FATAL_FAILURE(expect_each_push_once(simulation));
    survived += simulation.losses;
  }
  EXPECT_GT(survived, 600);
}

}  // namespace
}  // namespace flotilla
