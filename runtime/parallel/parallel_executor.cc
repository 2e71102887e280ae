#include "flotilla/runtime/parallel_executor.h"

#include "flotilla/runtime/device/place_ops.h"
#include "flotilla/runtime/execution/plan_cache.h"
#include "flotilla/runtime/parallel/batch_pieces.h"
#include "flotilla/runtime/parallel/parallel_plan.h"
#include "flotilla/runtime/parallel/place_count.h"
#include "flotilla/runtime/program/default_scope.h"

namespace flotilla {
namespace {

std::vector<Place> places_for(const ParallelExecutorOptions& options) {
  const auto given = static_cast<int>(std::min<size_t>(options.places.size(), kMostPlaces + 1));
  if (given != 0 && options.num_places != 0 && options.num_places != given)
    fail_argument("there are {} places, but {} threads are asked for", given, options.num_places);
  std::vector<Place> places = options.places;
  places.resize(place_count(given != 0 ? given : options.num_places), CPUPlace());
  return places;
}

void expect_one_feed_for_each(const std::vector<Feed>& feeds, int places) {
  if (std::ssize(feeds) != places)
    fail_argument("there are {} places, but {} feeds", places, feeds.size());
  for (const Feed& feed : feeds) {
    constexpr auto kName = &Feed::value_type::first;
    if (!std::ranges::equal(feed, feeds.front(), {}, kName, kName))
      fail_argument("every place's feed must have the same names");
  }
}

}  // namespace

struct ParallelExecutor::State {
  explicit State(const ParallelExecutorOptions& options)
      : program(options.main_program.value_or(default_main_program())),
        scope(options.share_vars_from != nullptr ? options.share_vars_from->state_->scope
                                                 : DefaultScope(options.scope)),
        places(places_for(options)),
        precision(options.precision) {
    if (options.share_vars_from != nullptr && options.scope)
      fail_argument("give either share_vars_from or a scope, not both");
  }

  ParallelPlan& plan_for(const std::vector<Variable>& fetch_list, const Feed& feed,
                         bool merges_fetches = true) {
    const Scope current = scope.current();
    return (merges_fetches ? plans : unmerged_plans)
        .find(program, feed, fetch_list, current, [&](const Names& feeds, const Names& fetches) {
          return std::make_unique<ParallelPlan>(
              program, current, feeds, fetches,
              ParallelPlan::Options{places, precision, &team, merges_fetches});
        });
  }

  Program program;
  DefaultScope scope;
  std::vector<Place> places;
  Precision precision;
  ThreadTeam team{std::max(static_cast<int>(places.size()), host_threads_at(places.front()))};
  PlanCache<ParallelPlan> plans;
  PlanCache<ParallelPlan> unmerged_plans;
};

ParallelExecutor::ParallelExecutor(const ParallelExecutorOptions& options)
    : state_(std::make_unique<State>(options)) {}
ParallelExecutor::ParallelExecutor(ParallelExecutor&&) noexcept = default;
ParallelExecutor& ParallelExecutor::operator=(ParallelExecutor&&) noexcept = default;
ParallelExecutor::~ParallelExecutor() = default;

int ParallelExecutor::device_count() const { return static_cast<int>(state_->places.size()); }

Scope ParallelExecutor::scope() const { return state_->scope.current(); }

std::vector<Tensor> ParallelExecutor::run(const std::vector<Variable>& fetch_list,
                                          const Feed& feed) {
  ParallelPlan& plan = state_->plan_for(fetch_list, feed);
  return plan.run(split_feed(feed, global_block_of(state_->program), plan.most_pieces()));
}

std::vector<Tensor> ParallelExecutor::run(const std::vector<Variable>& fetch_list, const Feed& feed,
                                          const Feed& next_feed) {
  ParallelPlan& plan = state_->plan_for(fetch_list, feed);
  return plan.run(split_feed(feed, global_block_of(state_->program), plan.most_pieces()),
                  &next_feed);
}

std::vector<Tensor> ParallelExecutor::run(const std::vector<Variable>& fetch_list,
                                          const std::vector<Feed>& feeds) {
  expect_one_feed_for_each(feeds, device_count());
  ParallelPlan& plan = state_->plan_for(fetch_list, feeds.front());
  if (plan.most_pieces() == device_count()) return plan.run(feeds);
  return plan.run({join_feeds(feeds, global_block_of(state_->program))});
}

std::vector<std::vector<Tensor>> ParallelExecutor::run_unmerged(
    const std::vector<Variable>& fetch_list, const std::vector<Feed>& feeds) {
  expect_one_feed_for_each(feeds, device_count());
  ParallelPlan& plan = state_->plan_for(fetch_list, feeds.front(), /*merges_fetches=*/false);
  const std::vector<Tensor> merged = plan.run(feeds);
  std::vector<std::vector<Tensor>> pieces(merged.size());
  for (size_t i = 0; i < merged.size(); ++i) {
    for (size_t place = 0; place < feeds.size(); ++place) {
      pieces[i].push_back(plan.result_of_place(fetch_list[i].name(), place).value_or(merged[i]));
    }
  }
  return pieces;
}

}  // namespace flotilla
