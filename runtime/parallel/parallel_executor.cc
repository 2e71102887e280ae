#include "flotilla/runtime/parallel_executor.h"

#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/execution/plan_cache.h"
#include "flotilla/runtime/parallel/batch_pieces.h"
#include "flotilla/runtime/parallel/parallel_plan.h"

namespace flotilla {
namespace {

constexpr int kMostPlaces = 1024;

// Returns the number of places, where 0 asks for the environment's.
int place_count(int asked) {
  if (asked != 0) return whole_number_within("num_places", std::to_string(asked), 1, kMostPlaces);
  return whole_number_within("CPU_NUM", environment("CPU_NUM").value_or("1"), 1, kMostPlaces);
}

std::vector<Place> places_for(const ParallelExecutorOptions& options) {
  const auto given = static_cast<int>(std::min<size_t>(options.places.size(), kMostPlaces + 1));
  if (given != 0 && options.num_places != 0 && options.num_places != given)
    fail_argument("there are {} places, but {} threads are asked for", given, options.num_places);
  std::vector<Place> places = options.places;
  places.resize(place_count(given != 0 ? given : options.num_places), CPUPlace());
  return places;
}

Scope scope_for(const ParallelExecutorOptions& options) {
  if (options.share_vars_from == nullptr) return options.scope.value_or(global_scope());
  if (options.scope) fail_argument("give either share_vars_from or a scope, not both");
  return options.share_vars_from->scope();
}

}  // namespace

struct ParallelExecutor::State {
  explicit State(const ParallelExecutorOptions& options)
      : program(options.main_program.value_or(default_main_program())),
        scope(scope_for(options)),
        places(places_for(options)),
        precision(options.precision) {}

  ParallelPlan& plan_for(const std::vector<Variable>& fetch_list, const Feed& feed) {
    return plans.find(
        program, feed, fetch_list, scope, [&](const Names& feeds, const Names& fetches) {
          return std::make_unique<ParallelPlan>(program, scope, feeds, fetches, places, precision);
        });
  }

  Program program;
  Scope scope;
  std::vector<Place> places;
  Precision precision;
  ThreadTeam team{static_cast<int>(places.size())};
  PlanCache<ParallelPlan> plans;
};

ParallelExecutor::ParallelExecutor(const ParallelExecutorOptions& options)
    : state_(std::make_unique<State>(options)) {}
ParallelExecutor::ParallelExecutor(ParallelExecutor&&) noexcept = default;
ParallelExecutor& ParallelExecutor::operator=(ParallelExecutor&&) noexcept = default;
ParallelExecutor::~ParallelExecutor() = default;

int ParallelExecutor::device_count() const { return static_cast<int>(state_->places.size()); }

Scope ParallelExecutor::scope() const { return state_->scope; }

std::vector<Tensor> ParallelExecutor::run(const std::vector<Variable>& fetch_list,
                                          const Feed& feed) {
  return state_->plan_for(fetch_list, feed)
      .run(split_feed(feed, global_block_of(state_->program), device_count()), state_->team);
}

std::vector<Tensor> ParallelExecutor::run(const std::vector<Variable>& fetch_list,
                                          const std::vector<Feed>& feeds) {
  if (std::ssize(feeds) != device_count()) {
    fail_argument("there are {} places, but {} feeds", device_count(), feeds.size());
  }
  for (const Feed& feed : feeds) {
    constexpr auto kName = &Feed::value_type::first;
    if (!std::ranges::equal(feed, feeds.front(), {}, kName, kName))
      fail_argument("every place's feed must have the same names");
  }
  return state_->plan_for(fetch_list, feeds.front()).run(feeds, state_->team);
}

std::vector<std::vector<Tensor>> ParallelExecutor::run_unmerged(
    const std::vector<Variable>& fetch_list, const std::vector<Feed>& feeds) {
  const std::vector<Tensor> merged = run(fetch_list, feeds);
  ParallelPlan& plan = state_->plan_for(fetch_list, feeds.front());
  std::vector<std::vector<Tensor>> pieces(merged.size());
  for (size_t i = 0; i < merged.size(); ++i) {
    for (size_t place = 0; place < feeds.size(); ++place) {
      pieces[i].push_back(plan.result_of_place(fetch_list[i].name(), place).value_or(merged[i]));
    }
  }
  return pieces;
}

}  // namespace flotilla
