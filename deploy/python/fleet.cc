// Binds Fleet, the metrics over its trainers, and the transpiler.
#include "flotilla/deploy/python/arrays.h"
#include "flotilla/deploy/python/optimizers.h"
#include "flotilla/deploy/python/owned_fleet.h"
#include "flotilla/deploy/python/shrinking.h"

namespace flotilla::python {
namespace {

using FleetClass = nb::class_<OwnedFleet>;

// A const method of Fleet answers at once, and any other may wait.
template <typename Result, typename... Args>
auto of_fleet(Result (Fleet::*method)(Args...) const) {
  return [method](const OwnedFleet& self, Args... args) { return (self.get().*method)(args...); };
}

template <typename Result, typename... Args>
auto of_fleet(Result (Fleet::*method)(Args...)) {
  return [method](OwnedFleet& self, Args... args) {
    return blocking([&] { return (self.get().*method)(args...); });
  };
}

void run_slices(OwnedFleet& self, const nb::callable& train) {
  const auto train_slice = [&](Fleet& slice) {
    const nb::gil_scoped_acquire gil;
    try {
      train(&slice == &self.get() ? nb::find(self)
                                  : nb::cast(new OwnedFleet(slice), nb::rv_policy::take_ownership));
    } catch (const nb::python_error& error) {
      // Such an error is only an echo of another's, which is the one to report.
      if (!error.matches(nb::module_::import_("flotilla._errors").attr("PeerLostError"))) throw;
      throw Error(ErrorCode::kPeerLost, nb::str(error.value()).c_str());
    }
  };
  blocking([&] { self.get().run_slices(train_slice); });
  self.end_preempting();
}

void bind_life_cycle(FleetClass& fleet) {
  fleet.def(nb::init<>())
      .def(
          "init",
          [](OwnedFleet& self, const RoleMaker* role_maker) {
            self.get().init(role_maker != nullptr ? *role_maker : PaddleCloudRoleMaker());
            if (self.get().server_num() == 0) return;
            note_connections();
            nb::module_::import_("flotilla._errors").attr("exit_restartably_on_lost_peer")();
          },
          "role_maker"_a = nb::none(),
          "Takes this process's role, by default from the environment.")
      .def("set_default_job_id", of_fleet(&Fleet::set_default_job_id), "id"_a)
      .def("is_worker", of_fleet(&Fleet::is_worker))
      .def("is_server", of_fleet(&Fleet::is_server))
      .def("is_first_worker", of_fleet(&Fleet::is_first_worker))
      .def("worker_num", of_fleet(&Fleet::worker_num))
      .def("server_num", of_fleet(&Fleet::server_num))
      .def("worker_index", of_fleet(&Fleet::worker_index))
      .def("server_index", of_fleet(&Fleet::server_index))
      .def("worker_endpoints", of_fleet(&Fleet::worker_endpoints))
      .def("server_endpoints", of_fleet(&Fleet::server_endpoints))
      .def("split_files", of_fleet(&Fleet::split_files), "files"_a,
           "Returns this trainer's run of the list.")
      .def(
          "distributed_optimizer",
          [](const OwnedFleet& self, const Optimizer& optimizer,
             const std::optional<DistributedStrategy>& strategy) {
            return self.get().distributed_optimizer(optimizer,
                                                    strategy.value_or(DistributedStrategy()));
          },
          "optimizer"_a, "strategy"_a = nb::none(),
          "Returns an optimizer whose `minimize` makes this process's programs.")
      .def("main_program", of_fleet(&Fleet::main_program), "index"_a = 0)
      .def("startup_program", of_fleet(&Fleet::startup_program), "index"_a = 0)
      .def("scope", of_fleet(&Fleet::scope), "index"_a = 0,
           "Returns the scope that the program of this index runs in.")
      .def(
          "init_server",
          [](OwnedFleet& self, const std::optional<Path>& folder) {
            blocking([&] { self.get().init_server(folder.value_or(Path())); });
          },
          "folder"_a = nb::none(),
          "Gives this server's parameters their initial values, or those saved in the folder.")
      .def(
          "run_server",
          [](OwnedFleet& self) {
            blocking([&] { self.get().run_server(); });
            self.end_preempting();
          },
          "Serves until every trainer has stopped.")
      .def("init_worker", of_fleet(&Fleet::init_worker),
           "Runs the startup program, and waits for the servers.")
      .def("run_slices", run_slices, "train"_a,
           "Calls `train` with a Fleet for each slice that this process is given, each on a "
           "thread of its own, until the job is done.")
      .def(
          "stop_worker",
          [](OwnedFleet& self) {
            blocking([&] { self.get().stop_worker(); });
            self.end_preempting();
          },
          "Leaves the job.")
      .def("abort_worker", of_fleet(&Fleet::abort_worker), "reason"_a, "Ends the job as failed.")
      .def(
          "cancel", [](OwnedFleet& self) { self.get().cancel(); },
          "Ends the job's waits, from any thread.")
      .def(
          "preempt", [](OwnedFleet& self) { self.get().preempt(); },
          "Asks for a last checkpoint, after which every process raises PeerLostError.");
}

void bind_storage(FleetClass& fleet) {
  const CheckpointOptions usual;
  fleet
      .def(
          "keep_checkpoints",
          [](OwnedFleet& self, const Path& folder, double every_seconds, int64_t every_steps,
             int keep, double grace_seconds, bool rejoin) {
            self.get().keep_checkpoints(
                {folder, every_seconds, every_steps, keep, grace_seconds, rejoin});
            self.begin_preempting();
          },
          "folder"_a, nb::kw_only(), "every_seconds"_a = usual.every_seconds,
          "every_steps"_a = usual.every_steps, "keep"_a = usual.keep,
          "grace_seconds"_a = usual.grace_seconds, "rejoin"_a = usual.rejoin,
          "Turns checkpoints on, and makes SIGTERM ask for a last one. Every process calls it.")
      .def(
          "resume",
          [](OwnedFleet& self, const std::string& inputs, bool afresh, bool may_repeat_rows) {
            return blocking([&] { return self.get().resume({inputs, afresh, may_repeat_rows}); });
          },
          nb::kw_only(), "inputs"_a = "", "afresh"_a = false, "may_repeat_rows"_a = false,
          "Loads the newest checkpoint, if there is one, and returns this trainer's position in "
          "it.")
      .def("set_position", of_fleet(&Fleet::set_position), "position"_a,
           "Says where this trainer would go on from, and begins a checkpoint if one is due.")
      .def("save_checkpoint", of_fleet(&Fleet::save_checkpoint), "position"_a)
      .def("begin_checkpoint", of_fleet(&Fleet::begin_checkpoint), "position"_a)
      .def("save_persistables", of_fleet(&Fleet::save_persistables), "folder"_a,
           "row_filters"_a = nb::dict())
      .def("mark_saved", of_fleet(&Fleet::mark_saved), "filters"_a,
           "Starts the new scores of the rows that were saved from 0. Every trainer calls it.")
      .def("load_model", of_fleet(&Fleet::load_model), "folder"_a,
           "Has the running servers load saved values. Every trainer calls it.")
      .def("load_persistables", of_fleet(&Fleet::load_persistables), "folder"_a)
      .def(
          "save_inference_model",
          [](OwnedFleet& self, const Path& folder, const std::vector<Variable>& feeds,
             const std::vector<Variable>& targets, const std::optional<Scope>& scope,
             const std::map<std::string, std::string>& metadata, const RowFilters& row_filters) {
            blocking([&] {
              self.get().save_inference_model(folder, feeds, targets,
                                              {scope, metadata, row_filters});
            });
          },
          "folder"_a, "feeds"_a, "targets"_a, nb::kw_only(), "scope"_a = nb::none(),
          "metadata"_a = nb::dict(), "row_filters"_a = nb::dict(),
          "Saves a model from the servers. The other trainers need not call it.")
      .def("table_sizes", of_fleet(&Fleet::table_sizes));
  bind_shrink(
      fleet, "shrink",
      [](OwnedFleet& self, const ShrinkOptions& options) { self.get().shrink(options); },
      "Drops stale or rare rows from every table. Every trainer calls it.");
  bind_shrink<std::string>(
      fleet, "shrink_table",
      [](OwnedFleet& self, const std::string& name, const ShrinkOptions& options) {
        self.get().shrink_table(name, options);
      },
      "name"_a, "Does that to one table.");
}

void bind_collectives(FleetClass& fleet) {
  fleet.def("barrier_worker", of_fleet(&Fleet::barrier_worker), "Waits for the other trainers.")
      .def("barrier", of_fleet(&Fleet::barrier), "Waits for the other trainers.")
      .def(
          "all_gather",
          [](OwnedFleet& self, const Array& own) {
            const Tensor tensor = tensor_of(own, std::nullopt, "own");
            return arrays_of(blocking([&] { return self.get().all_gather(tensor); }));
          },
          "own"_a, "Returns every trainer's array, in rank order.")
      .def(
          "all_to_all",
          [](OwnedFleet& self, const std::vector<Array>& for_each_rank) {
            const std::vector<Tensor> tensors = tensors_of(for_each_rank, "for_each_rank");
            return arrays_of(blocking([&] { return self.get().all_to_all(tensors); }));
          },
          "for_each_rank"_a, "Returns the arrays that the trainers meant for this one.")
      .def(
          "all_reduce",
          [](OwnedFleet& self, const Array& own, const std::string& op) {
            const Tensor tensor = tensor_of(own, std::nullopt, "own");
            const auto reduction = enum_of<ReduceOp>(op, {"sum", "min", "max"});
            return array_of(blocking([&] { return self.get().all_reduce(tensor, reduction); }));
          },
          "own"_a, "op"_a = "sum", "Returns the sum, min or max of the trainers' arrays.");
}

template <typename Total>
void bind_mean(nb::module_& module, const char* name, double (*metric)(Fleet&, Total, int64_t)) {
  module.def(
      name,
      [metric](OwnedFleet& fleet, Total total, int64_t examples) {
        return blocking([&] { return metric(fleet.get(), total, examples); });
      },
      "fleet"_a, "total"_a, "examples"_a,
      "Takes this trainer's total, and its number of examples.");
}

void bind_metrics(nb::module_ module) {
  using metrics::AucStatistics;
  for (const auto& [name, metric] :
       {std::pair("sum", &metrics::sum), {"min", metrics::min}, {"max", metrics::max}}) {
    module.def(
        name,
        [call = metric](OwnedFleet& fleet, const Array& own) {
          const Tensor tensor = tensor_of(own, std::nullopt, "own");
          return array_of(blocking([&] { return call(fleet.get(), tensor); }));
        },
        "fleet"_a, "own"_a, "Combines the trainers' arrays element by element.");
  }
  bind_mean(module, "mae", metrics::mae);
  bind_mean(module, "mse", metrics::mse);
  bind_mean(module, "rmse", metrics::rmse);
  bind_mean(module, "acc", metrics::acc);
  module.def(
      "auc",
      [](OwnedFleet& fleet, const Array& stat_pos, const Array& stat_neg) {
        const std::vector<Tensor> counts = tensors_of({stat_pos, stat_neg}, "the counts");
        return blocking([&] { return metrics::auc(fleet.get(), counts[0], counts[1]); });
      },
      "fleet"_a, "stat_pos"_a, "stat_neg"_a, "Returns the AUC from each trainer's AucStatistics.");
  nb::class_<AucStatistics>(module, "AucStatistics",
                            "Counts examples for `auc`, in constant memory.")
      .def(nb::init<>())
      .def(
          "update",
          [](AucStatistics& self, const Array& probabilities, const Array& labels) {
            self.update(tensor_of(probabilities, std::nullopt, "probabilities"),
                        tensor_of(labels, std::nullopt, "labels"));
          },
          "probabilities"_a, "labels"_a)
      .def_prop_ro("stat_pos", [](const AucStatistics& self) { return array_of(self.stat_pos()); })
      .def_prop_ro("stat_neg", [](const AucStatistics& self) { return array_of(self.stat_neg()); });
}

void bind_transpiler(nb::module_& module) {
  using Transpiler = DistributeTranspiler;
  nb::class_<Transpiler>(module, "DistributeTranspiler",
                         "Splits a program into those of trainers and servers, as Fleet does.")
      .def(nb::init<>())
      .def(nb::init<const DistributedStrategy&>(), "config"_a)
      .def(
          "transpile",
          [](Transpiler& self, int trainer_id, const std::vector<std::string>& pservers,
             int trainers, const std::optional<Program>& program,
             const std::optional<Program>& startup, const std::string& job_id) {
            self.transpile({trainer_id, pservers, trainers, program, startup, job_id});
          },
          nb::kw_only(), "trainer_id"_a = 0, "pservers"_a, "trainers"_a = 1,
          "program"_a = nb::none(), "startup_program"_a = nb::none(), "job_id"_a = "",
          "Call it once, after an optimizer's minimize.")
      .def("get_trainer_program", &Transpiler::get_trainer_program)
      .def("get_trainer_startup_program", &Transpiler::get_trainer_startup_program)
      .def("get_pserver_program", &Transpiler::get_pserver_program, "endpoint"_a)
      .def("get_startup_program", &Transpiler::get_startup_program, "endpoint"_a)
      .def("get_pserver_programs", &Transpiler::get_pserver_programs, "endpoint"_a)
      .def(
          "connect",
          [](Transpiler& self, const std::optional<Scope>& scope) {
            note_connections();
            blocking([&] { self.connect(scope.value_or(global_scope())); });
          },
          "scope"_a = nb::none(), "Does what Fleet.init_worker does.")
      .def("barrier", blocking_method(&Transpiler::barrier))
      .def("close", blocking_method(&Transpiler::close));
}

}  // namespace

void bind_fleet(nb::module_& module) {
  nb::class_<DistributedOptimizer> optimizer(module, "DistributedOptimizer",
                                             "Made by Fleet.distributed_optimizer.");
  bind_minimizing(optimizer);
  optimizer
      .def(
          "backward",
          [](const DistributedOptimizer& self, const Variable& loss) {
            return pairs_of(self.backward(loss));
          },
          "loss"_a)
      .def(
          "minimize",
          [](const DistributedOptimizer& self, const std::vector<Variable>& losses,
             const std::vector<Scope>& scopes, const std::vector<Program>& startups) {
            std::vector<GradientPairs> all;
            for (const auto& gradients : self.minimize(losses, scopes, startups))
              all.push_back(pairs_of(gradients));
            return all;
          },
          "losses"_a, "scopes"_a = nb::tuple(), "startups"_a = nb::tuple(),
          "Does the same for several losses, each in a program of its own.")
      .def(
          "apply_gradients",
          [](const DistributedOptimizer& self, const std::vector<GradientPairs>& for_each_loss,
             const std::vector<Scope>& scopes, const std::vector<Program>& startups) {
            std::vector<std::vector<ParameterGradient>> all;
            all.reserve(for_each_loss.size());
            for (const GradientPairs& pairs : for_each_loss) all.push_back(gradients_of(pairs));
            self.apply_gradients(all, scopes, startups);
          },
          "gradients"_a, "scopes"_a = nb::tuple(), "startups"_a = nb::tuple(),
          "Does the same for several losses' gradients.");
  FleetClass fleet(module, "Fleet",
                   "Drives one process of a job: a server, a trainer, or a lone process.");
  bind_life_cycle(fleet);
  bind_storage(fleet);
  bind_collectives(fleet);
  bind_metrics(module.def_submodule(
      "metrics", "Metrics over all trainers, each of which must make the call."));
  bind_transpiler(module);
}

}  // namespace flotilla::python
