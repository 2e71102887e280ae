// The update policies under random schedules, with no network.
#include <algorithm>
#include <random>

#include "flotilla/pserver/partition/dispatcher.h"
#include "flotilla/pserver/policy/policies.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

// For each trainer, how many steps it takes before each barrier. It stops after the last count.
using Script = std::vector<std::vector<int>>;

// For each update, the trainers that it combined, in order.
using History = std::vector<std::vector<int64_t>>;

Message read_message(int64_t step) {
  Message message;
  message.envelope.mutable_read()->set_step(step);
  return message;
}

// The number of examples carries the rank.
Message push_message(int64_t step, int rank) {
  Message message;
  message.envelope.mutable_push()->set_step(step);
  message.envelope.mutable_push()->set_examples(rank);
  return message;
}

Message collective_message(int64_t number,
                           proto::Collective::Kind kind = proto::Collective::BARRIER) {
  Message message;
  message.envelope.mutable_collective()->set_number(number);
  message.envelope.mutable_collective()->set_kind(kind);
  return message;
}

// A server whose only state is its history. A read answers with how long that is.
struct FakeServer {
  explicit FakeServer(int trainers, Mode mode = Mode::kSync, int64_t staleness = 0)
      : requests(trainers),
        replies(trainers),
        dispatcher(
            trainers,
            make_policy({.trainer_count = trainers, .mode = mode, .staleness = staleness},
                        [this](auto pushes) { record(pushes); }),
            {.read = [this](const Message&) { return read_message(std::ssize(history)); },
             .reply = [this](int rank,
                             Message reply) { replies[rank].push_back(std::move(reply)); }}) {}

  void record(std::span<const Message> pushes) {
    history.emplace_back();
    for (const Message& push : pushes) history.back().push_back(push.envelope.push().examples());
  }

  History history;
  std::vector<std::deque<Message>> requests;  // In flight, by rank.
  std::vector<std::deque<Message>> replies;
  Dispatcher dispatcher;
};

class Simulation {
 public:
  Simulation(const Script& script, int server_count, Mode mode = Mode::kSync, int64_t staleness = 0)
      : is_sync_(mode == Mode::kSync), trainers_(script.size()) {
    for (int s = 0; s < server_count; ++s) servers.emplace_back(script.size(), mode, staleness);
    for (size_t rank = 0; rank < script.size(); ++rank) {
      trainers_[rank].steps_left = {script[rank].begin(), script[rank].end()};
      send_next(static_cast<int>(rank));
    }
  }

  // Until nothing can move, which is either the end or a deadlock.
  void run(std::mt19937& random) {
    for (;;) {
      std::vector<std::function<void()>> moves;
      for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
        bool answered = true;
        for (FakeServer& server : servers) {
          answered = answered && !server.replies[rank].empty();
          if (server.requests[rank].empty()) continue;
          moves.emplace_back([&server, rank] {
            server.dispatcher.receive(rank, server.requests[rank].front());
            server.requests[rank].pop_front();
          });
        }
        if (answered) moves.emplace_back([this, rank] { take_replies(rank); });
      }
      if (moves.empty()) return;
      moves[random() % moves.size()]();
    }
  }

  std::deque<FakeServer> servers;

 private:
  struct Trainer {
    std::deque<int> steps_left;
    int64_t step = 0;
    int64_t barriers = 0;
  };

  void broadcast(int rank, const Message& message) {
    for (FakeServer& server : servers) server.requests[rank].push_back(message);
  }

  void send_next(int rank) {
    Trainer& trainer = trainers_[rank];
    if (trainer.steps_left.front()-- > 0) {
      broadcast(rank, read_message(trainer.step));
      return;
    }
    trainer.steps_left.pop_front();
    Message stop;
    stop.envelope.mutable_stop();
    broadcast(rank, trainer.steps_left.empty() ? stop : collective_message(trainer.barriers++));
  }

  void take_replies(int rank) {
    Trainer& trainer = trainers_[rank];
    const proto::Envelope reply = servers.front().replies[rank].front().envelope;
    for (FakeServer& server : servers) {
      if (is_sync_ || !reply.has_read()) {
        EXPECT_EQ(server.replies[rank].front().envelope.SerializeAsString(),
                  reply.SerializeAsString());
      }
      server.replies[rank].pop_front();
    }
    if (reply.has_stopped()) return;
    if (reply.has_released()) {
      trainer.step = reply.released().clock();
    } else {
      EXPECT_TRUE(!is_sync_ || reply.read().step() == trainer.step)
          << "a read saw too few or too many updates";
      broadcast(rank, push_message(trainer.step++, rank));
    }
    send_next(rank);
  }

  bool is_sync_;
  std::vector<Trainer> trainers_;
};

// Between two barriers, the kth update combines the trainers that take at least k steps there.
History history_for(const Script& script) {
  History history;
  for (size_t round = 0; round < 5; ++round) {
    for (int k = 1; k < 5; ++k) {
      std::vector<int64_t> senders;
      for (int rank = 0; rank < std::ssize(script); ++rank) {
        if (round < script[rank].size() && script[rank][round] >= k) senders.push_back(rank);
      }
      if (!senders.empty()) history.push_back(senders);
    }
  }
  return history;
}

Script random_script(std::mt19937& random) {
  Script script(1 + random() % 4);
  for (std::vector<int>& counts : script) {
    counts.resize(1 + random() % 5);
    for (int& count : counts) count = static_cast<int>(random() % 5);
  }
  return script;
}

// Takes steps for as long as the server lets the trainer begin one, up to 100. Returns how many.
int run_freely(FakeServer& server, int rank, int64_t first_step) {
  for (int taken = 0; taken < 100; ++taken) {
    server.replies[rank].clear();
    server.dispatcher.receive(rank, read_message(first_step + taken));
    if (server.replies[rank].empty()) return taken;
    server.dispatcher.receive(rank, push_message(first_step + taken, rank));
  }
  return 100;
}

TEST(OtherPolicies, NoScheduleDeadlocksOrLosesAPush) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Script script = random_script(random);
    History expected;
    for (const std::vector<int64_t>& senders : history_for(script)) {
      for (const int64_t rank : senders) expected.push_back({rank});
    }
    Simulation simulation(script, 1 + seed % 3, seed % 4 == 0 ? Mode::kAsync : Mode::kSsp,
                          seed % 4 - 1);
    simulation.run(random);
    for (const FakeServer& server : simulation.servers) {
      ASSERT_TRUE(server.dispatcher.all_stopped());
      ASSERT_TRUE(std::ranges::is_permutation(server.history, expected));
    }
  }
}

TEST(AsyncPolicy, AStalledTrainerHoldsNobodyBack) {
  for (const Mode mode : {Mode::kAsync, Mode::kHalfAsync, Mode::kGeo}) {
    FakeServer server(2, mode);
    EXPECT_EQ(run_freely(server, 0, 0), 100);
    EXPECT_EQ(server.history, History(100, {0}));
  }
}

TEST(SspPolicy, NobodyBeginsAStepMoreThanKAheadOfAStalledTrainer) {
  for (const int k : {0, 1, 5}) {
    FakeServer server(2, Mode::kSsp, k);
    EXPECT_EQ(run_freely(server, 0, 0), k + 1) << "steps 0 to k, while the other is on step 0";
    EXPECT_THAT(server.dispatcher.awaited(), ElementsAre(1));
    server.dispatcher.receive(1, push_message(0, 1));
    ASSERT_EQ(server.replies[0].size(), 1);
    server.dispatcher.receive(0, push_message(k + 1, 0));
    EXPECT_EQ(run_freely(server, 0, k + 2), 0);
  }
}

TEST(SspPolicy, IgnoresATrainerAtABarrierAndThenStartsLevel) {
  FakeServer server(2, Mode::kSsp, 3);
  server.dispatcher.receive(1, collective_message(0));
  EXPECT_EQ(run_freely(server, 0, 0), 100);
  server.dispatcher.receive(0, collective_message(0));
  EXPECT_EQ(server.replies[1].back().envelope.released().clock(), 100);
  EXPECT_EQ(run_freely(server, 1, 100), 4);
}

TEST(SyncPolicy, NoScheduleDeadlocksOrChangesTheResult) {
  for (int seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Script script = random_script(random);
    for (const int server_count : {1, 2, 3}) {
      Simulation simulation(script, server_count);
      simulation.run(random);
      for (const FakeServer& server : simulation.servers) {
        ASSERT_TRUE(server.dispatcher.all_stopped());
        ASSERT_EQ(server.history, history_for(script));
      }
    }
  }
}

TEST(SyncPolicy, NamesTheTrainersThatOthersWaitFor) {
  FakeServer server(3);
  EXPECT_THAT(server.dispatcher.awaited(), IsEmpty());
  server.dispatcher.receive(2, collective_message(0));
  EXPECT_THAT(server.dispatcher.awaited(), ElementsAre(0, 1));
  server.dispatcher.receive(0, push_message(0, 0));
  EXPECT_THAT(server.dispatcher.awaited(), ElementsAre(1));
}

TEST(SyncPolicy, AnExchangeOfRowsGoesOnWithoutATrainerThatWaitsForItsEnd) {
  const auto message_from = [](int64_t rank, proto::Collective::Kind kind, size_t tensors) {
    Message message = collective_message(0, kind);
    message.tensors.assign(tensors, Tensor::from<int64_t>({1}, {rank}));
    return message;
  };
  FakeServer server(3);
  const auto take_senders = [&](int rank) {
    std::vector<int64_t> senders;
    for (const Message& reply : std::exchange(server.replies[rank], {})) {
      for (const Tensor& given : reply.tensors) senders.push_back(given.values<int64_t>().front());
    }
    return senders;
  };
  for (int round = 0; round < 2; ++round) {
    server.dispatcher.receive(0, message_from(0, proto::Collective::UNREPEATED_ALL_TO_ALL, 3));
    if (round == 0) server.dispatcher.receive(1, message_from(1, proto::Collective::ALL_GATHER, 1));
    EXPECT_THAT(server.dispatcher.awaited(), ElementsAre(2));
    server.dispatcher.receive(2, message_from(2, proto::Collective::UNREPEATED_ALL_TO_ALL, 3));
    for (const int rank : {0, 2}) EXPECT_THAT(take_senders(rank), ElementsAre(0, 2));
    EXPECT_THAT(server.replies[1], IsEmpty());
  }
  for (const int rank : {0, 2})
    server.dispatcher.receive(rank, message_from(rank, proto::Collective::ALL_GATHER, 1));
  for (const int rank : {0, 1, 2}) EXPECT_THAT(take_senders(rank), ElementsAre(0, 1, 2));
}

TEST(SyncPolicy, ARequestThatCouldNeverBeServedIsAnError) {
  const auto send = [](const Message& from_first, const Message& from_second) {
    FakeServer server(3);
    server.dispatcher.receive(0, from_first);
    server.dispatcher.receive(1, from_second);
  };
  EXPECT_FAILS(kBadData, "trainer 1 is at step 1", send(push_message(0, 0), read_message(1)));
  EXPECT_FAILS(kBadData, "collective 3", send(collective_message(0), collective_message(3)));
  EXPECT_FAILS(kFailedPrecondition, "trainer 1 is in a gather while trainer 0 is in a barrier",
               send(collective_message(0), collective_message(0, proto::Collective::ALL_GATHER)));
  EXPECT_FAILS(kBadData, "not a request", send(read_message(0), Message()));
}

}  // namespace
}  // namespace flotilla
