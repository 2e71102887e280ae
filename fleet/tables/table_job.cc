#include "flotilla/fleet/tables/table_job.h"

#include "flotilla/fleet/core/bootstrap.h"
#include "flotilla/fleet/core/fleet_state.h"
#include "flotilla/ops/layers.h"
#include "flotilla/ops/support/layer_builder.h"

namespace flotilla {
namespace {

// Returns a loss that gives every table a gradient.
Variable declare_tables(const std::vector<TableGroup>& groups) {
  const Variable ids = layers::data("@ids", {-1, 1}, kInt64);
  std::vector<Variable> means;
  for (const TableGroup& group : groups) {
    for (const TableSpec& table : group.tables) {
      if (table.name.empty() || ids.block().has_var(table.name))
        fail_argument("each table needs a name of its own, and {} is not one", quote(table.name));
      const Variable rows = layers::sparse_embedding(ids, table.width,
                                                     {.param_attr = {table.name, table.initializer},
                                                      .dtype = table.dtype,
                                                      .limits = table.limits});
      means.push_back(layers::mean(layers::cast(rows, kFloat64)));
    }
  }
  if (means.empty()) fail_argument("the job has no tables");
  return layers::sum(means);
}

Optimizer optimizer_of(const std::vector<TableGroup>& groups) {
  Optimizer all = SGD();
  for (const TableGroup& group : groups) {
    Names names;
    for (const TableSpec& table : group.tables) names.push_back(table.name);
    if (!names.empty()) all = all.with_tables(group.optimizer, names);
  }
  return all;
}

// Has the updates use each optimizer's rate times a stored factor.
void scale_rates(const Program& main, const Program& startup) {
  const auto append_rate_op = [&](const char* type, Slots inputs, const std::string& output) {
    main.global_block().append_op(
        {type, std::move(inputs), {{"Out", {output}}}, {}, OpRole::kLearningRate});
  };
  std::map<std::string, std::string> scaled_rates;
  for (OpDesc& op : std::exchange(ProgramAccess::edit(main).blocks.front().ops, {})) {
    for (const auto& [rate, scaled] : scaled_rates) rename_variable(op, rate, scaled);
    ProgramAccess::edit(main).blocks.front().ops.push_back(op);
    if (op.role != OpRole::kLearningRate) continue;
    const std::string& rate = name_in(op.outputs, "Out");
    const DataType dtype = main.global_block().var(rate).dtype();
    const std::string factor = rate_factor_name(dtype);
    if (!main.global_block().has_var(factor)) {
      declare_state(main, startup, {.name = factor, .dtype = dtype, .shape = {1}}, 1,
                    OpRole::kOptimize);
      // As its writer, this op takes the factor to wherever the updates run.
      append_rate_op("assign", {{"X", {factor}}}, factor);
    }
    append_rate_op("elementwise_mul", {{"X", {rate}}, {"Y", {factor}}},
                   scaled_rates[rate] = rate + ".scaled");
  }
}

std::string summary_of(const proto::TableJob& job) {
  Names tables;
  for (const Variable& table : Program::parse(job.main_program()).all_parameters())
    tables.push_back(fmt::format("{} of {}", quote(table.name()), describe(table.desc())));
  return fmt::format("{} with{} checkpoints", join(tables), job.has_checkpoints() ? "" : "out");
}

}  // namespace

VarDesc client_state_var() {
  return {.name = "@client_state", .dtype = kInt64, .shape = {kUnknownDim}, .persistable = true};
}

std::string rate_factor_name(DataType dtype) {
  return fmt::format("@rate_factor.{}", dtype_name(dtype));
}

proto::TableJob describe_table_job(const std::vector<TableGroup>& groups, uint64_t seed,
                                   const std::optional<TableCheckpoints>& checkpoints) {
  const Program main;
  Program startup;
  const ProgramGuard programs(main, startup);
  const ScopeGuard scope{Scope()};
  const UniqueNameGuard names;
  startup.set_random_seed(seed);
  const Variable loss = declare_tables(groups);
  optimizer_of(groups).minimize(loss);
  scale_rates(main, startup);
  main.global_block().create_var(client_state_var());

  proto::TableJob job;
  job.set_main_program(main.serialize());
  job.set_startup_program(startup.serialize());
  if (checkpoints) {
    check_checkpoint_options({.folder = checkpoints->folder,
                              .keep = checkpoints->keep,
                              .grace_seconds = checkpoints->grace_seconds});
    job.mutable_checkpoints()->set_folder(std::filesystem::absolute(checkpoints->folder).native());
    job.mutable_checkpoints()->set_keep(checkpoints->keep);
    job.mutable_checkpoints()->set_grace_seconds(checkpoints->grace_seconds);
  }
  return job;
}

void expect_same_tables(const proto::TableJob& own, const proto::TableJob& of_trainer_0) {
  if (summary_of(own) == summary_of(of_trainer_0)) return;
  fail(ErrorCode::kConfiguration, "this trainer has the tables {}, but trainer 0 has {}",
       summary_of(own), summary_of(of_trainer_0));
}

proto::TableJob parse_table_job(const std::string& value) {
  proto::TableJob job;
  if (!job.ParseFromString(value) || job.main_program().empty())
    fail(ErrorCode::kConfiguration, "trainer 0 described no tables; is it a TableClient?");
  return job;
}

void adopt_table_job(const proto::TableJob& job, Fleet& fleet, const DistributedStrategy& strategy,
                     const Scope& scope) {
  if (strategy.slices != 0)
    fail_argument("another framework's trainers cannot take over from each other, so no slices");
  FleetState::of(fleet).make_programs(
      {{Program::parse(job.main_program()), Program::parse(job.startup_program())}}, {scope},
      strategy);
  if (!job.has_checkpoints()) return;
  fleet.keep_checkpoints({.folder = job.checkpoints().folder(),
                          .every_seconds = 0,
                          .keep = job.checkpoints().keep(),
                          .grace_seconds = job.checkpoints().grace_seconds()});
}

BlockDesc step_ending_of(const Program& trainer_program) {
  BlockDesc block = global_block_of(trainer_program);
  std::erase_if(block.ops, [](const OpDesc& op) {
    const bool is_of_a_pass = op.role == OpRole::kForward || op.role == OpRole::kBackward;
    return is_of_a_pass && op.type != "check_step" && op.type != "send";
  });
  for (OpDesc& op : block.ops) {
    op.inputs.erase("Loss");
    op.inputs.erase("Batch");
  }
  return block;
}

void serve_tables(Fleet& fleet, const DistributedStrategy& strategy) {
  FleetState::of(fleet).expect(Role::kServer, FleetState::Stage::kInit, "serve_tables");
  adopt_table_job(parse_table_job(bootstrap_from_trainer_0(fleet, strategy, nullptr)), fleet,
                  strategy, Scope());
  fleet.init_server();
  fleet.run_server();
}

}  // namespace flotilla
