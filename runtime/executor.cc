#include "flotilla/runtime/executor.h"

#include <algorithm>

#include "flotilla/runtime/prepared_block.h"

namespace flotilla {
namespace {

constexpr size_t kMostPlans = 16;

Names names_fed(const Feed& feed) {
  Names names;
  for (const auto& [name, tensor] : feed) names.push_back(name);
  return names;
}

}  // namespace

struct Executor::Plan {
  Plan(Program source, const Feed& feed, const std::vector<Variable>& fetch_list, Scope home)
      : program(std::move(source)),
        scope(std::move(home)),
        feeds(names_fed(feed)),
        fetches(names_of(fetch_list)),
        block(program, 0, scope, feeds, fetches),
        revision(ProgramAccess::revision(program)),
        generation(ScopeAccess::generation(scope)) {}

  bool is_stale() const {
    return revision != ProgramAccess::revision(program) ||
           generation != ScopeAccess::generation(scope);
  }

  Program program;
  Scope scope;
  Names feeds;
  Names fetches;
  PreparedBlock block;
  uint64_t revision;
  uint64_t generation;
};

Executor::Executor(Place place, Scope scope) : place_(place), scope_(std::move(scope)) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

std::vector<Tensor> Executor::run(const Program& program, const Feed& feed,
                                  const std::vector<Variable>& fetch_list) {
  return run(program, feed, fetch_list, scope_);
}

std::vector<Tensor> Executor::run(const Program& program, const Feed& feed,
                                  const std::vector<Variable>& fetch_list, const Scope& scope) {
  PreparedBlock& block = plan_for(program, feed, fetch_list, scope).block;
  size_t index = 0;
  for (const auto& [name, tensor] : feed) block.feed(index++) = tensor;
  block.run();
  std::vector<Tensor> fetched(fetch_list.size());
  for (size_t col = 0; col < fetched.size(); ++col) std::swap(fetched[col], block.fetched(col));
  return fetched;
}

Executor::Plan& Executor::plan_for(const Program& program, const Feed& feed,
                                   const std::vector<Variable>& fetch_list, const Scope& scope) {
  std::erase_if(plans_, [](const std::unique_ptr<Plan>& plan) { return plan->is_stale(); });
  const auto found = std::ranges::find_if(plans_, [&](const std::unique_ptr<Plan>& plan) {
    return plan->program == program && plan->scope == scope &&
           std::ranges::equal(plan->feeds, feed, {}, {}, &Feed::value_type::first) &&
           std::ranges::equal(plan->fetches, fetch_list, {}, {}, &Variable::name);
  });
  if (found != plans_.end()) {
    std::rotate(plans_.begin(), found, found + 1);
  } else {
    plans_.insert(plans_.begin(), std::make_unique<Plan>(program, feed, fetch_list, scope));
    if (plans_.size() > kMostPlans) plans_.pop_back();
  }
  return *plans_.front();
}

}  // namespace flotilla
