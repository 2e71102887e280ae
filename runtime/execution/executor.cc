#include "flotilla/runtime/executor.h"

#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/execution/plan_cache.h"
#include "flotilla/runtime/execution/prepared_block.h"

namespace flotilla {

struct Executor::Plans : PlanCache<PreparedBlock> {};

Executor::Executor(Place place, Scope scope, Precision precision)
    : place_(place),
      scope_(std::move(scope)),
      precision_(precision),
      plans_(std::make_unique<Plans>()) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

std::vector<Tensor> Executor::run(const Program& program, const Feed& feed,
                                  const std::vector<Variable>& fetch_list) {
  return run(program, feed, fetch_list, scope_);
}

std::vector<Tensor> Executor::run(const Program& program, const Feed& feed,
                                  const std::vector<Variable>& fetch_list, const Scope& scope) {
  PreparedBlock& block =
      plans_->find(program, feed, fetch_list, scope, [&](const Names& feeds, const Names& fetches) {
        return std::make_unique<PreparedBlock>(program, 0, scope, feeds, fetches, precision_,
                                               place_);
      });
  if (!feed.empty()) count_profiled_step();
  block.run(feed);
  return block.take_fetched();
}

}  // namespace flotilla
