// Builds a job's programs, and runs them as a server or as a trainer.
#include "flotilla/fleet/train.h"

#include <random>

#include "flotilla/fleet/core/bootstrap.h"
#include "flotilla/fleet/distribute_transpiler.h"
#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/train/advice.h"
#include "flotilla/fleet/job/train/checks.h"
#include "flotilla/fleet/job/train/follow_loop.h"
#include "flotilla/fleet/job/train/follow_plan.h"
#include "flotilla/fleet/job/train/handoff.h"
#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/job_schema.h"
#include "flotilla/fleet/job/train/profile.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/job/train/trainer.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/device/accelerator.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/format.h"

namespace flotilla::job {
namespace {

// Makes this process the only trainer, with no servers, whatever role the environment gives it.
class LoneRoleMaker : public RoleMaker {
 public:
  LoneRoleMaker() : RoleMaker({.worker_num = 1}) {}
};

// Only trainer 0 looks at the data before the programs are built, so a server need not see any.
// It first claims the output folder, because a plan may take long.
TrainingPlan plan_for(TrainOptions& options, Fleet& fleet, OutputFolder& output) {
  if (options.output_is_claimed) {
    TrainingPlan plan = plan_from_handoff(options);
    if (fleet.is_server()) offer_bootstrap_value(fleet, options.strategy, plan.SerializeAsString());
    return plan;
  }
  const auto write = [&] {
    std::random_device random;
    const uint64_t run = std::uniform_int_distribution<uint64_t>(1)(random);
    if (!options.follow) list_data(options);
    output.claim(run);
    if (!options.follow && options.overwrite) output.mark_report(/*is_unfinished=*/true);
    TrainingPlan made = options.follow ? plan_to_follow(options, fleet.worker_num())
                                       : make_plan(options, fleet.worker_num());
    made.set_run(run);
    return made.SerializeAsString();
  };
  TrainingPlan plan;
  if (!plan.ParseFromString(fleet.server_num() == 0
                                ? write()
                                : bootstrap_from_trainer_0(fleet, options.strategy, write)))
    fail(ErrorCode::kBadData, "trainer 0's plan is damaged");
  if (!plan.is_handed_off()) return plan;
  // This trainer joins a job whose launcher has done the first work for all its trainers.
  options.output_is_claimed = true;
  return plan_from_handoff(options);
}

// A trainer with files of its own drafts from those, so that it is refused if their columns differ.
DataSchema own_draft(const TrainOptions& options, const TrainingPlan& plan, const Fleet& fleet) {
  if (!options.data_sharded || fleet.is_first_worker() || continues_a_job(options))
    return DataSchema::parse(plan.schema());
  return with_buckets_of(plan.recipe(), draft_schema_for(options, plan.is_early()));
}

void prepare_data(TrainOptions& options) {
  if (!options.follow) list_data(options);
  if (options.output_is_claimed) adopt_listings_from_handoff(options);
}

// Does all of one trainer's or one slice's work. `prepare` comes first, once the job can be told of
// an error.
std::optional<TrainSummary> run_worker(const TrainerJob& job, Fleet& fleet,
                                       const std::function<void()>& prepare) {
  fleet.init_worker();
  std::optional<TrainSummary> summary;
  try {
    prepare();
    if (job.options.follow) follow_folder(job, fleet);
    summary = run_trainer(job, fleet);
  } catch (const std::exception& error) {
    fleet.abort_worker(error.what());
    throw;
  }
  fleet.stop_worker();
  return summary;
}

std::optional<TrainSummary> run_role(TrainOptions options, Fleet& fleet,
                                     const TrainControl& control) {
  const PrivateDefaults defaults;
  fleet.set_default_job_id(default_job_id(options));
  // A missing GPU should show before the output is touched.
  for (const Place& place : fleet.is_worker() ? places_for(options) : std::vector<Place>())
    Accelerator::at(place);
  OutputFolder output(options.output);
  const TrainingPlan plan = plan_for(options, fleet, output);
  options = options_under(plan, options);
  expect_same_replicas(options, plan);
  const int slices = options.strategy.slices = slices_for(options, plan, fleet.server_num() != 0);
  const int trainers = slices != 0 ? slices : fleet.worker_num();
  if (fleet.is_first_worker()) advise_on_cluster(options, plan, fleet);
  if (fleet.is_worker() && options.data_sharded) list_data(options);
  const DataSchema schema =
      fleet.is_worker() ? own_draft(options, plan, fleet) : DataSchema::parse(plan.schema());
  const TrainingModel model = build_training_model(schema, options, plan.recipe(), trainers);
  const Optimizer optimizer = optimizer_for(options, plan.recipe(), trainers);
  fleet.distributed_optimizer(optimizer, options.strategy).minimize(model.objective.minimized);
  if (!options.no_checkpoints) fleet.keep_checkpoints(checkpoint_options_for(options));
  if (fleet.is_server()) {
    fleet.init_server(initial_state(options));
    if (control.on_ready) control.on_ready();
    run_profiled(options, control, fmt::format("server-{}", fleet.server_index()),
                 [&] { fleet.run_server(); });
    return std::nullopt;
  }

  // A trainer 0 that starts again, or one that takes slice 0 over, has claimed nothing yet.
  const auto claim_for = [&](const Fleet& worker) {
    if (worker.is_first_worker() && !options.output_is_claimed) output.claim(plan.run());
  };
  if (slices == 0) {
    return run_worker({options, control, plan, schema, model, output}, fleet, [&] {
      prepare_data(options);
      claim_for(fleet);
    });
  }
  options.threads = slice_threads_for(options, plan);
  prepare_data(options);
  std::optional<TrainSummary> summary;
  fleet.run_slices([&](Fleet& slice) {
    // Scoring adds to the model's programs, so each slice builds them again.
    const Scope scope = slice.scope();
    const PrivateDefaults own_defaults;
    const TrainingModel own = build_training_model(schema, options, plan.recipe(), trainers);
    optimizer.minimize(own.objective.minimized);
    const ScopeGuard in_slice(scope);
    const std::optional<TrainSummary> result =
        run_worker({options, control, plan, schema, own, output}, slice, [&] { claim_for(slice); });
    if (result) summary = result;
  });
  output.end_run();
  return summary;
}

}  // namespace

std::optional<TrainSummary> train(const TrainOptions& options, Fleet& fleet,
                                  const TrainControl& control) {
  check_options(options);
  const std::stop_callback on_stop(control.stop, [&fleet] { fleet.preempt(); });
  try {
    return run_role(with_format(options), fleet, control);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kPeerLost || !control.stop.stop_requested()) throw;
    throw Error(ErrorCode::kCancelled, error.what());
  }
}

TrainSummary train(const TrainOptions& options, const TrainControl& control) {
  Fleet fleet;
  fleet.init(LoneRoleMaker());
  return train(options, fleet, control).value_or(TrainSummary());
}

std::string describe_programs(const TrainOptions& options, const std::vector<std::string>& servers,
                              int trainers) {
  TrainOptions whole = with_format(options);
  check_settings(whole);
  const bool needs_data = inputs_depend_on_data(whole.schema) && !continues_a_job(whole);
  whole.data = list_files(needs_data ? whole.data : DataFiles());
  // A slice has the programs of a trainer, and a replica those of a server.
  DistributedStrategy strategy = options.strategy;
  if (strategy.slices != 0) trainers = std::exchange(strategy.slices, 0);
  strategy.replicas = 1;
  const PrivateDefaults defaults;
  const TrainingPlan plan = usual_plan(whole, draft_schema_for(whole));
  const TrainingModel model =
      build_training_model(DataSchema::parse(plan.schema()), whole, plan.recipe(), trainers);
  optimizer_for(whole, plan.recipe(), trainers).minimize(model.objective.minimized);
  DistributeTranspiler transpiler(strategy);
  transpiler.transpile({.pservers = servers, .trainers = trainers});

  std::string text;
  const auto add = [&](const std::string& owner, const Program& main, const Program& startup) {
    text += fmt::format("# {0}, startup program\n{1}\n# {0}, main program\n{2}\n", owner,
                        startup.to_string(), main.to_string());
  };
  add("Trainer", transpiler.get_trainer_program(), transpiler.get_trainer_startup_program());
  for (size_t i = 0; i < servers.size(); ++i) {
    const auto [main, startup] = transpiler.get_pserver_programs(servers[i]);
    add(fmt::format("Server {}", i), main, startup);
  }
  return text;
}

}  // namespace flotilla::job
