// Binds what describes a job: its roles, its strategy and a trainer's position.
#include "flotilla/deploy/python/blocking.h"

namespace flotilla::python {
namespace {

using Endpoints = std::vector<std::string>;

void bind_role_makers(nb::module_& module) {
  const nb::class_<RoleMaker> base(module, "RoleMaker", "Tells a process what it is in a job.");
  nb::class_<PaddleCloudRoleMaker, RoleMaker>(
      module, "PaddleCloudRoleMaker",
      "Reads Fleet's environment variables. With none, the process trains alone.")
      .def(nb::init<>());
  nb::class_<UserDefinedRoleMaker, RoleMaker>(
      module, "UserDefinedRoleMaker", "Takes the role, \"worker\" or \"server\", from the program.")
      .def(
          "__init__",
          [](UserDefinedRoleMaker* self, int current_id, const std::string& role, int worker_num,
             const Endpoints& servers, const Endpoints& workers, const std::string& job_id) {
            new (self) UserDefinedRoleMaker({current_id, enum_of<Role>(role, {"worker", "server"}),
                                             worker_num, servers, workers, job_id});
          },
          nb::kw_only(), "current_id"_a = 0, "role"_a = "worker", "worker_num"_a = 0,
          "server_endpoints"_a = nb::tuple(), "worker_endpoints"_a = nb::tuple(), "job_id"_a = "");
  nb::class_<MPISymetricRoleMaker, RoleMaker>(
      module, "MPISymetricRoleMaker",
      "Under mpirun or srun, even ranks serve and odd ranks train. It waits for all of them.")
      .def(
          "__init__",
          [](MPISymetricRoleMaker* self, const std::string& master, const std::string& host,
             const std::string& job_id, double timeout_seconds) {
            blocking(
                [&] { new (self) MPISymetricRoleMaker({master, host, job_id, timeout_seconds}); });
          },
          nb::kw_only(), "master"_a = "", "host"_a = "", "job_id"_a = "",
          "timeout_seconds"_a = MPIRoleOptions().timeout_seconds);
}

void bind_strategy(nb::module_& module) {
  using Strategy = DistributedStrategy;
  const Strategy usual;
  nb::class_<Strategy>(module, "DistributedStrategy",
                       "The settings of a job. The mode is sync, async, half-async, ssp or geo.")
      .def(
          "__init__",
          [](Strategy* self, const std::string& mode, double timeout_seconds, int64_t staleness,
             int64_t geo_steps, int64_t merge_steps, bool loss_per_trainer, bool slice_var_up,
             int64_t min_block_size, const std::string& split_method,
             const std::string& wire_precision, int slices, int replicas, double failover_seconds) {
            new (self) Strategy{enum_of<Mode>(mode, job::train_choices().modes),
                                timeout_seconds,
                                staleness,
                                geo_steps,
                                merge_steps,
                                loss_per_trainer,
                                slice_var_up,
                                min_block_size,
                                enum_of<SplitMethod>(split_method, {"round-robin", "hash-name"}),
                                precision_of(wire_precision),
                                slices,
                                replicas,
                                failover_seconds};
          },
          "mode"_a = "sync", nb::kw_only(), "timeout_seconds"_a = usual.timeout_seconds,
          "staleness"_a = usual.staleness, "geo_steps"_a = usual.geo_steps,
          "merge_steps"_a = usual.merge_steps, "loss_per_trainer"_a = usual.loss_per_trainer,
          "slice_var_up"_a = usual.slice_var_up, "min_block_size"_a = usual.min_block_size,
          "split_method"_a = "round-robin", "wire_precision"_a = "f32", "slices"_a = usual.slices,
          "replicas"_a = usual.replicas, "failover_seconds"_a = usual.failover_seconds)
      .def_prop_ro("mode", [](const Strategy& self) {
        return job::train_choices().modes.at(static_cast<size_t>(self.mode));
      });
}

}  // namespace

void bind_roles(nb::module_& module) {
  bind_role_makers(module);
  bind_strategy(module);
  nb::class_<Position>(module, "Position",
                       "Where a trainer is in its loop, with any text of your own as its state.")
      .def(nb::init<int64_t, int64_t, std::string>(), "epoch"_a = 0, "rows"_a = 0, "state"_a = "")
      .def_rw("epoch", &Position::epoch)
      .def_rw("rows", &Position::rows)
      .def_rw("state", &Position::state);
}

}  // namespace flotilla::python
