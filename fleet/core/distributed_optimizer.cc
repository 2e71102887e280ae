#include <algorithm>

#include "flotilla/fleet/core/fleet_state.h"
#include "flotilla/fleet/fleet.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/program/stored_names.h"

namespace flotilla {
namespace {

template <typename T>
std::vector<T> one_for_each(const std::vector<T>& given, const T& fallback, size_t losses,
                            const char* what) {
  if (given.empty()) return std::vector<T>(losses, fallback);
  if (given.size() != losses) {
    fail_argument("minimize was given {} losses and {} {}; give one for each loss, or none", losses,
                  given.size(), what);
  }
  return given;
}

}  // namespace

DistributedOptimizer::DistributedOptimizer(std::shared_ptr<FleetState> fleet, Optimizer optimizer,
                                           const DistributedStrategy& strategy)
    : fleet_(std::move(fleet)), optimizer_(std::move(optimizer)), strategy_(strategy) {
  check_strategy(strategy);
}

std::vector<ParameterGradient> DistributedOptimizer::minimize(
    const Variable& loss, std::optional<Program> startup) const {
  return minimize({loss}, {}, {startup ? *std::move(startup) : default_startup_program()}).front();
}

std::vector<std::vector<ParameterGradient>> DistributedOptimizer::minimize(
    const std::vector<Variable>& losses, const std::vector<Scope>& scopes,
    const std::vector<Program>& startups) const {
  fleet_->expect_stage(FleetState::Stage::kInit, "minimize");
  if (losses.empty()) fail_argument("minimize needs at least one loss");
  one_for_each(scopes, global_scope(), losses.size(), "scopes");
  one_for_each(startups, default_startup_program(), losses.size(), "startup programs");
  std::vector<Program> mains;
  for (const Variable& loss : losses) {
    if (std::ranges::count(mains, loss.program()) != 0) {
      fail_argument(
          "the loss {} is in the same program as an earlier one; give each a program of its own, "
          "or add them up",
          quote(loss.name()));
    }
    mains.push_back(loss.program());
  }
  std::vector<std::vector<ParameterGradient>> gradients;
  gradients.reserve(losses.size());
  for (const Variable& loss : losses) gradients.push_back(backward(loss));
  apply_gradients(gradients, scopes, startups);
  return gradients;
}

std::vector<ParameterGradient> DistributedOptimizer::backward(const Variable& loss) const {
  fleet_->expect_stage(FleetState::Stage::kInit, "backward");
  return flotilla::backward(loss);
}

void DistributedOptimizer::apply_gradients(const std::vector<ParameterGradient>& gradients,
                                           std::optional<Program> startup) const {
  apply_gradients(std::vector(1, gradients), {},
                  {startup ? *std::move(startup) : default_startup_program()});
}

void DistributedOptimizer::apply_gradients(
    const std::vector<std::vector<ParameterGradient>>& gradients, const std::vector<Scope>& scopes,
    const std::vector<Program>& startups) const {
  fleet_->expect_stage(FleetState::Stage::kInit, "apply_gradients");
  const std::vector<Scope> program_scopes =
      one_for_each(scopes, global_scope(), gradients.size(), "scopes");
  const std::vector<Program> program_startups =
      one_for_each(startups, default_startup_program(), gradients.size(), "startup programs");
  std::vector<Program> mains;
  for (const std::vector<ParameterGradient>& pairs : gradients) {
    if (!pairs.empty()) mains.push_back(pairs.front().parameter.program());
  }
  if (mains.empty() || mains.size() != gradients.size())
    fail_argument("there are no parameters to train");
  check_shared_parameters(mains);
  std::vector<ProgramPair> single_machine;
  // The programs have one optimizer, so they share its count of steps.
  const std::shared_ptr<StoredNames> names = StoredNames::current();
  const StoredNames::Counters counters = names->counters();
  for (size_t i = 0; i < mains.size(); ++i) {
    names->set_counters(counters);
    optimizer_.apply_gradients(gradients[i], program_startups[i]);
    single_machine.push_back({mains[i], program_startups[i]});
  }
  fleet_->make_programs(single_machine, program_scopes, strategy_);
}

}  // namespace flotilla
