#include "flotilla/runtime/executor.h"

#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/device/place_ops.h"
#include "flotilla/runtime/execution/plan_cache.h"
#include "flotilla/runtime/execution/prepared_block.h"
#include "flotilla/runtime/program/default_scope.h"

namespace flotilla {

struct Executor::State {
  State(const std::optional<Scope>& given_scope, const Place& place)
      : scope(given_scope), team(host_threads_at(place)) {}

  DefaultScope scope;
  ThreadTeam team;
  PlanCache<PreparedBlock> plans;
};

Executor::Executor(Place place, const std::optional<Scope>& scope, Precision precision)
    : place_(place), precision_(precision), state_(std::make_unique<State>(scope, place)) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

Scope Executor::scope() const { return state_->scope.current(); }

std::vector<Tensor> Executor::run(const Program& program, const Feed& feed,
                                  const std::vector<Variable>& fetch_list) {
  return run(program, feed, fetch_list, scope());
}

std::vector<Tensor> Executor::run(const Program& program, const Feed& feed,
                                  const std::vector<Variable>& fetch_list, const Scope& scope) {
  PreparedBlock& block = state_->plans.find(
      program, feed, fetch_list, scope, [&](const Names& feeds, const Names& fetches) {
        return std::make_unique<PreparedBlock>(program, 0, scope, feeds, fetches, precision_,
                                               place_, state_->team);
      });
  if (!feed.empty()) count_profiled_step();
  block.run(feed);
  return block.take_fetched();
}

}  // namespace flotilla
