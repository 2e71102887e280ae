// Builds a job's programs, and runs them as a server or as a trainer.
#include "flotilla/fleet/train.h"

#include "flotilla/fleet/core/bootstrap.h"
#include "flotilla/fleet/distribute_transpiler.h"
#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/fleet/job/train/advice.h"
#include "flotilla/fleet/job/train/checks.h"
#include "flotilla/fleet/job/train/handoff.h"
#include "flotilla/fleet/job/train/identity.h"
#include "flotilla/fleet/job/train/job_schema.h"
#include "flotilla/fleet/job/train/profile.h"
#include "flotilla/fleet/job/train/settings.h"
#include "flotilla/fleet/job/train/trainer.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/files/partitions.h"
#include "flotilla/trainer/data/formats/format.h"
#include "flotilla/trainer/data/schema/schema.h"
#include "flotilla/trainer/data/schema_factory/infer_schema.h"

namespace flotilla::job {
namespace {

// Makes this process the only trainer, with no servers, whatever role the environment gives it.
class LoneRoleMaker : public RoleMaker {
 public:
  LoneRoleMaker() : RoleMaker({.worker_num = 1}) {}
};

// Keeps a job apart from whatever else the calling thread has built.
struct PrivateDefaults {
  ProgramGuard programs{Program(), Program()};
  ScopeGuard scope{Scope()};
  UniqueNameGuard names;
};

// A server may be unable to see the data, and then goes by the options.
bool has_partition_columns(const TrainOptions& options) try {
  return format_named(options.schema.format).has_free_columns &&
         !partition_columns(list_files(options.data)).empty();
} catch (const Error&) {
  return false;
}

// Where the options alone settle the model's inputs, a server need not see the data, and a trainer
// can join the job before it looks at any file.
bool can_infer_later(const TrainOptions& options) {
  return !continues_a_job(options) && !options.output_is_claimed &&
         !inputs_depend_on_data(options.schema) && !has_partition_columns(options);
}

// A pipe command runs once for each file, so only trainer 0 may look at the first files.
bool only_trainer_0_drafts(const TrainOptions& options, const Fleet& fleet) {
  return !options.data.pipe_command.empty() && fleet.server_num() != 0 &&
         !continues_a_job(options) && !options.output_is_claimed;
}

// Returns a schema that is good enough to build the model. It may lack the scaling.
DataSchema schema_for_model(TrainOptions options, bool infers_later) {
  if (infers_later) return draft_schema(list_files({}), options.schema);
  if (options.output_is_claimed) return schema_from_handoff(options);
  if (!continues_a_job(options)) options.data = list_files(options.data);
  return draft_schema_for(options);
}

// A trainer with files of its own drafts from those, so that it is refused if their columns differ.
DataSchema schema_from_trainer_0(const TrainOptions& options, Fleet& fleet) {
  const std::string text = bootstrap_from_trainer_0(
      fleet, options.strategy, [&] { return draft_schema_for(options).serialize(); });
  const bool drafts_too = options.data_sharded && fleet.is_worker() && !fleet.is_first_worker();
  return drafts_too ? draft_schema_for(options) : DataSchema::parse(text);
}

ReadyModel build_seeded_model(const DataSchema& schema, const TrainOptions& options) {
  default_startup_program().set_random_seed(options.seed);
  return build_model(schema, options.model);
}

std::optional<TrainSummary> run_role(TrainOptions options, Fleet& fleet,
                                     const TrainControl& control) {
  const PrivateDefaults defaults;
  fleet.set_default_job_id(default_job_id(options));
  const bool infers_later = can_infer_later(options);
  if (fleet.is_worker() && !infers_later) list_data(options);
  const DataSchema schema = !infers_later && only_trainer_0_drafts(options, fleet)
                                ? schema_from_trainer_0(options, fleet)
                                : schema_for_model(options, infers_later);
  const ReadyModel model = build_seeded_model(schema, options);
  fleet.distributed_optimizer(optimizer_for(options, fleet.worker_num()), options.strategy)
      .minimize(model.loss);
  if (!options.no_checkpoints) {
    fleet.keep_checkpoints({.folder = OutputFolder(options.output).checkpoints_path(),
                            .every_seconds = options.checkpoint_interval,
                            .every_steps = options.checkpoint_every,
                            .keep = options.keep_checkpoints,
                            .grace_seconds = options.grace,
                            .rejoin = true});
  }
  if (fleet.is_server()) {
    fleet.init_server(initial_state(options));
    if (control.on_ready) control.on_ready();
    run_profiled(options, control, fmt::format("server-{}", fleet.server_index()),
                 [&] { fleet.run_server(); });
    return std::nullopt;
  }

  fleet.init_worker();
  std::optional<TrainSummary> summary;
  try {
    list_data(options);
    if (options.output_is_claimed) adopt_listings_from_handoff(options);
    const bool drafts_now = infers_later && (fleet.is_first_worker() || options.data_sharded ||
                                             !only_trainer_0_drafts(options, fleet));
    summary = run_trainer(options, control, drafts_now ? draft_schema_for(options) : schema, model,
                          fleet);
  } catch (const std::exception& error) {
    fleet.abort_worker(error.what());
    throw;
  }
  fleet.stop_worker();
  return summary;
}

}  // namespace

std::optional<TrainSummary> train(const TrainOptions& options, Fleet& fleet,
                                  const TrainControl& control) {
  check_options(options);
  if (fleet.server_num() == 0) warn_of_options_that_need_servers(options);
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
  const TrainOptions whole = with_format(options);
  check_settings(whole);
  const PrivateDefaults defaults;
  optimizer_for(whole, trainers)
      .minimize(build_seeded_model(schema_for_model(whole, can_infer_later(whole)), whole).loss);
  DistributeTranspiler transpiler(options.strategy);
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
