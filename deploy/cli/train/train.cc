// Decides what this process is: a launcher, a server or a trainer.
#include "flotilla/deploy/cli/train/train.h"

#include <sched.h>

#include <fstream>
#include <sstream>

#include "flotilla/deploy/cli/cluster_flags.h"
#include "flotilla/deploy/cli/train/output_folder.h"
#include "flotilla/deploy/cli/train/profile.h"
#include "flotilla/deploy/cli/train/progress_line.h"
#include "flotilla/deploy/cli/train/train_job.h"
#include "flotilla/deploy/cli/train/train_worker.h"
#include "flotilla/deploy/launcher/exit_code.h"
#include "flotilla/deploy/launcher/gpu_shares.h"
#include "flotilla/deploy/launcher/launcher.h"
#include "flotilla/fleet/distribute_transpiler.h"
#include "flotilla/pserver/monitoring/metrics_page.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/format.h"
#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {
namespace {

// Its logs and model would be read as data.
void refuse_output_among_data(const TrainOptions& options) {
  const std::filesystem::path output =
      std::filesystem::weakly_canonical(std::filesystem::absolute(options.output));
  for (const std::vector<std::string>& paths : {options.data.paths, options.eval_data.paths}) {
    for (const std::string& path : paths) {
      if (!std::filesystem::is_directory(path)) continue;
      const std::string first =
          *output.lexically_relative(std::filesystem::canonical(path)).begin();
      if (first != "." && (first.starts_with('.') || first.starts_with('_'))) continue;
      fail(ErrorCode::kConfiguration, "--output is inside the data folder {}; put it elsewhere",
           quote(path));
    }
  }
}

// Where the options alone settle the model's inputs, a server need not see the data, and a trainer
// can join the job before it looks at any file.
bool can_infer_later(const TrainOptions& options) {
  return !continues_a_job(options) && !options.output_is_claimed &&
         !inputs_depend_on_data(options.schema);
}

DataSchema first_schema(const TrainOptions& options) {
  if (can_infer_later(options)) return DataSchema::infer({}, options.schema);
  if (!options.output_is_claimed) return schema_for(options);
  std::ostringstream text;
  text << std::ifstream(OutputFolder(options.output).schema_path()).rdbuf();
  return DataSchema::parse(text.str());
}

ReadyModel build_seeded_model(const DataSchema& schema, const TrainOptions& options) {
  default_startup_program().set_random_seed(options.seed);
  return build_model(schema, options.model);
}

void print_programs(const TrainOptions& options, const Fleet& fleet) {
  TranspileOptions cluster{.pservers = fleet.server_endpoints(), .trainers = fleet.worker_num()};
  if (cluster.pservers.empty()) {
    cluster.trainers = options.cluster.worker_num.value_or(1);
    for (int i = 0; i < options.cluster.server_num.value_or(1); ++i)
      cluster.pservers.push_back(fmt::format("server-{}:6170", i));
  }
  optimizer_for(options, cluster.trainers)
      .minimize(build_seeded_model(first_schema(options), options).loss);
  DistributeTranspiler transpiler(options.strategy);
  transpiler.transpile(cluster);
  const auto print = [](const std::string& owner, const Program& main, const Program& startup) {
    print_result(fmt::format("# {0}, startup program\n{1}\n# {0}, main program\n{2}\n", owner,
                             startup.to_string(), main.to_string()));
  };
  print("Trainer", transpiler.get_trainer_program(), transpiler.get_trainer_startup_program());
  for (size_t i = 0; i < cluster.pservers.size(); ++i) {
    const auto [main, startup] = transpiler.get_pserver_programs(cluster.pservers[i]);
    print(fmt::format("Server {}", i), main, startup);
  }
}

int launch_copies(const TrainOptions& options, const std::vector<std::string>& arguments) {
  pass_on_progress_style();
  LaunchOptions copies{options.cluster,
                       {std::filesystem::read_symlink("/proc/self/exe"), "train"},
                       options.recovery,
                       options.strategy.timeout_seconds,
                       options.strategy.mode != Mode::kSync && !options.no_checkpoints,
                       options.uses_gpu};
  copies.command.insert(copies.command.end(), arguments.begin(), arguments.end());
  if (copies.cluster.log_dir.empty())
    copies.cluster.log_dir = OutputFolder(options.output).log_path();
  return launch(copies);
}

// The launcher checks the job and claims the output, which on several machines trainer 0 does.
int launch_local_cluster(const TrainOptions& options, std::vector<std::string> arguments) {
  if (options.data_sharded) {
    fail(ErrorCode::kConfiguration,
         "--data-sharded is for trainers that each have their own files, but with --server-num and "
         "--worker-num all see the same");
  }
  const Json job = job_identity(options, fingerprint_of(list_files(options.data)));
  list_files(options.eval_data);
  if (options.uses_gpu)
    expect_gpus(deal_gpus(options.cluster, options.cluster.worker_num.value_or(1)));
  OutputFolder output(options.output);
  if (const std::optional<Json> summary = output.claim(job, options.overwrite)) {
    report_finished_job(options, output, *summary);
    return kExitDone;
  }
  write_whole_file(output.schema_path(), schema_for(options).serialize());
  if (options.overwrite) output.discard_checkpoints();
  arguments.insert(arguments.begin(), "--output-is-claimed");
  const int code = launch_copies(options, arguments);
  std::filesystem::remove(output.schema_path());
  if (code == kExitDone) print_result(json_text(output.summary()));
  return code;
}

// Otherwise a trainer that a server's answer wakes takes that server's core, and the next trainer's
// answer waits. A policy that the user chose stays, and a refusal costs only speed.
void wake_without_preempting() {
  const sched_param priority{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &priority);
}

void take_part(const TrainOptions& options, Fleet& fleet, Preemption& preemption) {
  const DataSchema schema = first_schema(options);
  const ReadyModel model = build_seeded_model(schema, options);
  fleet.distributed_optimizer(optimizer_for(options, fleet.worker_num()), options.strategy)
      .minimize(model.loss);
  if (!options.no_checkpoints) {
    CheckpointOptions checkpoints = options.checkpoints;
    checkpoints.folder = OutputFolder(options.output).checkpoints_path();
    checkpoints.grace_seconds = options.recovery.grace_seconds;
    checkpoints.rejoin = true;
    fleet.keep_checkpoints(checkpoints);
  }
  if (fleet.is_server()) {
    fleet.init_server(initial_state(options));
    preemption.begin_work();
    run_profiled(options, fmt::format("server-{}", fleet.server_index()),
                 [&] { fleet.run_server(); });
    return;
  }

  fleet.init_worker();
  try {
    run_train_worker(options, can_infer_later(options) ? schema_for(options) : schema, model, fleet,
                     preemption);
  } catch (const std::exception& error) {
    fleet.abort_worker(error.what());
    throw;
  }
  fleet.stop_worker();
}

void warn_of_idle_options(const TrainOptions& options, const Fleet& fleet) {
  if (fleet.server_num() == 0) {
    if (options.strategy.mode != Mode::kSync)
      log(LogLevel::kWarning, "--mode has no effect without servers; see --server-num");
    if (environment(kMetricsPortVariable))
      log(LogLevel::kWarning, "only servers offer metrics; see --server-num");
  } else if (!environment(kRestartsVariable) &&
             (options.cluster.server_num.value_or(fleet.server_num()) != fleet.server_num() ||
              options.cluster.worker_num.value_or(fleet.worker_num()) != fleet.worker_num())) {
    log(LogLevel::kWarning, "{}, so --server-num and --worker-num are ignored",
        environment("TRAINING_ROLE") ? "TRAINING_ROLE is set" : "the ranks give the roles");
  }
}

}  // namespace

int train(const TrainOptions& options, const std::vector<std::string>& arguments) {
  Fleet fleet;
  const bool has_mpi_role = options.role_maker == "mpi" && !options.print_programs;
  if (!has_mpi_role) fleet.init(PaddleCloudRoleMaker());
  if (options.print_programs) {
    print_programs(options, fleet);
    return kExitDone;
  }
  refuse_output_among_data(options);
  if (!has_mpi_role && fleet.server_num() == 0) {
    if (options.cluster.is_spread()) return launch_copies(options, arguments);
    refuse_to_be_one_of_several_tasks();
    if (options.cluster.is_given()) return launch_local_cluster(options, arguments);
  } else {
    wake_without_preempting();
  }

  Preemption preemption(fleet, options.recovery.grace_seconds);
  if (has_mpi_role) {
    fleet.init(MPISymetricRoleMaker({options.cluster.master, options.cluster.host,
                                     options.cluster.job_id, options.strategy.timeout_seconds}));
  }
  warn_of_idle_options(options, fleet);
  try {
    take_part(options, fleet, preemption);
  } catch (const Error& error) {
    // A scheduler signals a pipe command too, whose failure must not pass for the job's.
    const std::optional<int> code = preemption.exit_code();
    if (!code) throw;
    fmt::print(stderr, "flotilla: {}\n", error.what());
    return *code;
  }
  return kExitDone;
}

}  // namespace flotilla
