// Runs simulated jobs under thousands of seeded schedules of losses, delays and cuts.
#include <gtest/gtest.h>

#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/log_level.h"
#include "flotilla/tests/pserver/membership/simulated_job.h"

namespace flotilla::simulation {
namespace {

// The seed decides the job's shape too.
Job job_for(Mode mode, bool has_slices, int seed) {
  std::mt19937 random(seed);
  Job job;
  job.mode = mode;
  job.staleness = 1;
  job.has_slices = job.allows_rejoining = has_slices;
  job.trainer_count = 1 + static_cast<int>(random() % 4);
  job.first_trainers =
      has_slices ? 1 + static_cast<int>(random() % job.trainer_count) : job.trainer_count;
  for (int count = 2 + static_cast<int>(random() % 2); count > 0; --count)
    job.server_endpoints.push_back(fmt::format("host{}:1", count));
  job.replicas = 2 + static_cast<int>(random() % (job.server_count() - 1));
  job.failover_seconds = 0.3;
  job.timeout_seconds = 10;
  return job;
}

enum class Faults { kNone, kOneAtATime, kOverlapping };

class Schedule {
 public:
  Schedule(const Job& job, int seed) : world_(job, seed), network_(world_.network()) {
    for (int index = 0; index < job.server_count(); ++index)
      world_.start(/*is_server=*/true, index, network_.uniform(0, 0.1));
    for (int rank = 0; rank < job.first_trainers; ++rank)
      world_.start(/*is_server=*/false, rank, network_.uniform(0, 0.1));
  }

  // Returns the hash of the final values.
  int64_t run(Faults faults) {
    constexpr double kDeadline = 300;
    constexpr int kMostFaults = 6;
    for (int count = 0; !is_job_done(world_.view()); world_.tick()) {
      if (network_.now() > kDeadline) throw std::logic_error("the job hangs");
      has_been_healthy_ = has_been_healthy_ || world_.is_healthy();
      const bool may_strike = faults == Faults::kOverlapping
                                  ? has_been_healthy_
                                  : network_.now() > calm_at_ && world_.is_healthy();
      if (faults == Faults::kNone || count == kMostFaults || !may_strike || network_.below(30) != 0)
        continue;
      strike();
      ++count;
    }
    return world_.check_values();
  }

  const proto::View& view() const { return world_.view(); }

 private:
  void strike() {
    const std::vector<proto::Member> all = world_.processes();
    const proto::Member& victim = all[network_.below(static_cast<int>(all.size()))];
    const proto::Member& other = all[network_.below(static_cast<int>(all.size()))];
    const double seconds = network_.uniform(0, network_.below(2) == 0 ? 0.6 : 3);
    // A fault's effects may come a little after its end.
    calm_at_ = network_.now() + seconds + 0.5;
    switch (network_.below(8)) {
      case 0:
      case 1:
        if (victim.is_pinned()) return;
        world_.kill(victim.id());
        world_.start(victim.is_server(), victim.index(), seconds);
        return;
      case 2:
        return world_.freeze(victim.id(), seconds);
      case 3:
        return network_.cut(victim.id(), other.id(), seconds);
      case 4:
        for (const proto::Member& each : all) network_.cut(victim.id(), each.id(), seconds);
        return;
      case 5:
        return world_.reset_link(victim.id(), other.id());
      case 6:
        if (world_.job().has_slices) world_.reset_slice_links(victim.id(), other.id());
        return;
      default:
        if (world_.job().has_slices)
          world_.start(/*is_server=*/false, static_cast<int>(all.size()));
    }
  }

  SimulatedJob world_;
  Network& network_;
  double calm_at_ = 0;
  bool has_been_healthy_ = false;
};

// The same slices and servers, with one copy of each partition and no fault.
int64_t undisturbed_hash(Job job) {
  static std::map<std::pair<int, int>, int64_t> hashes;
  const std::pair shape(job.trainer_count, job.server_count());
  job.replicas = 1;
  if (!hashes.contains(shape)) hashes[shape] = Schedule(job, 0).run(Faults::kNone);
  return hashes.at(shape);
}

struct Totals {
  int given_up = 0;
  int64_t servers_lost = 0;
  int64_t slices_moved = 0;
};

// FLOTILLA_TEST_SCHEDULES asks for a longer search.
int schedule_count() {
  return std::stoi(environment("FLOTILLA_TEST_SCHEDULES").value_or(kIsSanitized ? "20" : "300"));
}

Totals run_schedules(Mode mode, bool has_slices, Faults faults) {
  set_log_level("error");
  Totals totals;
  for (int seed = 0; seed < schedule_count() && !testing::Test::HasFailure(); ++seed) {
    const Job job = job_for(mode, has_slices, seed);
    Schedule schedule(job, seed);
    const auto story = [&] {
      return fmt::format("seed {}\n{}", seed, schedule.view().DebugString());
    };
    try {
      const int64_t hash = schedule.run(faults);
      EXPECT_TRUE(mode != Mode::kSync || hash == undisturbed_hash(job)) << story();
    } catch (const Error& error) {
      EXPECT_EQ(faults, Faults::kOverlapping) << error.what() << ", with " << story();
      ++totals.given_up;
    } catch (const std::logic_error& error) {
      ADD_FAILURE() << error.what() << ", with " << story();
    }
    totals.servers_lost += schedule.view().servers_lost();
    totals.slices_moved += schedule.view().slices_moved();
  }
  return totals;
}

class Failover : public testing::TestWithParam<Mode> {};

TEST_P(Failover, OutlastsOneFaultAtATime) {
  const Totals totals = run_schedules(GetParam(), /*has_slices=*/true, Faults::kOneAtATime);
  EXPECT_GT(totals.servers_lost, schedule_count() / 2);
  EXPECT_GT(totals.slices_moved, schedule_count() / 2);
}

TEST_P(Failover, OutlastsOneFaultAtATimeWithReplicasAlone) {
  const Totals totals = run_schedules(GetParam(), /*has_slices=*/false, Faults::kOneAtATime);
  EXPECT_GT(totals.servers_lost, schedule_count() / 2);
}

TEST_P(Failover, EndsRightOrGivesUpUnderOverlappingFaults) {
  const Totals totals = run_schedules(GetParam(), /*has_slices=*/true, Faults::kOverlapping);
  EXPECT_GT(totals.given_up, 0);
  EXPECT_LT(totals.given_up, schedule_count() / 2);
}

INSTANTIATE_TEST_SUITE_P(Modes, Failover, testing::Values(Mode::kSync, Mode::kAsync, Mode::kSsp));

}  // namespace
}  // namespace flotilla::simulation
