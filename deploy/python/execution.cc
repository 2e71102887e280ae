// Binds scopes, executors, and the saving of what they hold.
#include <mutex>

#include "flotilla/deploy/python/arrays.h"
#include "flotilla/deploy/python/blocking.h"
#include "flotilla/deploy/python/shrinking.h"

namespace flotilla::python {
namespace {

using GivenFeed = std::map<std::string, Array>;
using Fetches = std::vector<VariableOrName>;

// An executor is for one thread at a time, and Python's threads expect no crash if they forget.
template <typename Runner>
struct Locked {
  template <typename Call>
  auto run(const Call& call) {
    return blocking([&] {
      const std::scoped_lock lock(mutex);
      return call(runner);
    });
  }

  Runner runner;
  std::mutex mutex = {};
};

struct Parallel : Locked<ParallelExecutor> {
  std::vector<Feed> feeds_of(const std::vector<GivenFeed>& given) const {
    std::vector<Feed> feeds;
    feeds.reserve(given.size());
    for (const GivenFeed& values : given) feeds.push_back(feed_of(values, program));
    return feeds;
  }

  Program program;  // Feeds and fetches are looked up in it.
};

void bind_scope(nb::module_& module) {
  nb::class_<Scope> scope(module, "Scope", "Holds parameters and other values between runs.");
  scope.def(nb::init<>())
      .def("new_scope", &Scope::new_scope, "Returns a child, which sees this scope's values.")
      .def("has", &Scope::has, "name"_a)
      .def(
          "get",
          [](const Scope& self, const std::string& name) {
            return array_of(blocking([&] { return self.get(name); }));
          },
          "name"_a, "Returns a copy of a dense value.")
      .def(
          "set",
          [](Scope& self, const std::string& name, const Array& value) {
            const auto dtype =
                self.has(name) ? std::optional(self.get(name).dtype()) : std::nullopt;
            const Tensor tensor = tensor_of(value, dtype, name);
            blocking([&] { self.set(name, tensor); });
          },
          "name"_a, "value"_a,
          "Sets a dense value, which keeps its type. On a trainer it reaches the servers.")
      .def("table_size", &Scope::table_size, "name"_a)
      .def(
          "get_rows",
          [](const Scope& self, const std::string& name, const Array& ids) {
            const Tensor wanted = tensor_of(ids, kInt64, "ids");
            return array_of(blocking([&] { return self.get_rows(name, wanted); }));
          },
          "name"_a, "ids"_a, "Returns a table's rows. An id that has none reads as zeros.")
      .def(
          "set_rows",
          [](Scope& self, const std::string& name, const Array& ids, const Array& rows,
             const Dtype& dtype) {
            const Tensor given = tensor_of(ids, kInt64, "ids");
            const Tensor values = tensor_of(rows, dtype_of(dtype), "rows");
            blocking([&] { self.set_rows(name, given, values); });
          },
          "name"_a, "ids"_a, "rows"_a, "dtype"_a = "float32",
          "Gives each id a row, in a table of this type.")
      .def("erase", &Scope::erase, "name"_a)
      .def("local_names", &Scope::local_names);
  bind_equality(scope);
  bind_shrink<std::string>(scope, "shrink_table", std::mem_fn(&Scope::shrink_table), "name"_a,
                           "Drops a table's stale or rare rows.");
  module.def("global_scope", global_scope,
             "Returns the scope that executors use by default. Each thread has its own.");
}

void bind_executor(nb::module_& module) {
  nb::class_<Place> place(module, "Place", "Where an executor computes.");
  bind_equality(place);
  nb::class_<CPUPlace, Place>(module, "CPUPlace", "The host's processor.").def(nb::init<>());
  nb::class_<CUDAPlace, Place>(module, "CUDAPlace",
                               "An NVIDIA GPU: by default, the one that the launcher chose.")
      .def(nb::init<>())
      .def(nb::init<int>(), "id"_a);
  module.def("cuda_device_count", cuda_device_count, "Returns how many GPUs this process can use.");

  using Single = Locked<Executor>;
  nb::class_<Single>(module, "Executor", "Runs programs on one place.")
      .def(
          "__init__",
          [](Single* self, const std::optional<Place>& where, const std::optional<Scope>& scope,
             const std::string& precision) {
            new (self) Single{Executor(where.value_or(CPUPlace()), scope, precision_of(precision))};
          },
          "place"_a = nb::none(), "scope"_a = nb::none(), "precision"_a = "f32")
      .def("place", [](const Single& self) { return self.runner.place(); })
      .def("scope", [](const Single& self) { return self.runner.scope(); })
      .def(
          "run",
          [](Single& self, const std::optional<Program>& given, const GivenFeed& values,
             const Fetches& fetch_list, const std::optional<Scope>& scope) {
            const Program program = given ? *given : default_main_program();
            const Feed feed = feed_of(values, program);
            const std::vector<Variable> fetches = variables_of(fetch_list, program);
            return arrays_of(self.run([&](Executor& executor) {
              return scope ? executor.run(program, feed, fetches, *scope)
                           : executor.run(program, feed, fetches);
            }));
          },
          "program"_a = nb::none(), "feed"_a = nb::dict(), "fetch_list"_a = nb::tuple(),
          "scope"_a = nb::none(),
          "Runs a program once on arrays by name, and returns an array for each fetch.");
}

void bind_parallel_executor(nb::module_& module) {
  nb::class_<Parallel>(module, "ParallelExecutor",
                       "Runs a program on several threads, each with a piece of the batch.")
      .def(
          "__init__",
          [](Parallel* self, const std::optional<Program>& given, const Parallel* share_vars_from,
             const std::optional<Scope>& scope, int num_places, const std::string& precision,
             const std::vector<Place>& places) {
            const Program program = given ? *given : default_main_program();
            const ParallelExecutor* other =
                share_vars_from != nullptr ? &share_vars_from->runner : nullptr;
            new (self) Parallel{{ParallelExecutor({program, other, scope, num_places,
                                                   precision_of(precision), places})},
                                program};
          },
          "main_program"_a = nb::none(), nb::kw_only(), "share_vars_from"_a = nb::none(),
          "scope"_a = nb::none(), "num_places"_a = 0, "precision"_a = "f32",
          "places"_a = nb::tuple())
      .def_prop_ro("device_count", [](const Parallel& self) { return self.runner.device_count(); })
      .def("scope", [](const Parallel& self) { return self.runner.scope(); })
      .def(
          "run",
          [](Parallel& self, const Fetches& fetch_list, const GivenFeed& values,
             const std::optional<GivenFeed>& next_values) {
            const Feed feed = feed_of(values, self.program);
            const Feed next_feed = next_values ? feed_of(*next_values, self.program) : Feed();
            const std::vector<Variable> fetches = variables_of(fetch_list, self.program);
            return arrays_of(self.run([&](ParallelExecutor& executor) {
              return next_values ? executor.run(fetches, feed, next_feed)
                                 : executor.run(fetches, feed);
            }));
          },
          "fetch_list"_a, "feed"_a = nb::dict(), "next_feed"_a = nb::none(),
          "Runs one step, and returns the merged fetches. Given the next step's feed, a trainer "
          "can read that step's values meanwhile.")
      .def(
          "run",
          [](Parallel& self, const Fetches& fetch_list, const std::vector<GivenFeed>& given) {
            const std::vector<Feed> feeds = self.feeds_of(given);
            const std::vector<Variable> fetches = variables_of(fetch_list, self.program);
            return arrays_of(
                self.run([&](ParallelExecutor& executor) { return executor.run(fetches, feeds); }));
          },
          "fetch_list"_a, "feeds"_a, "Runs one step with one feed for each place.")
      .def(
          "run_unmerged",
          [](Parallel& self, const Fetches& fetch_list, const std::vector<GivenFeed>& given) {
            const std::vector<Feed> feeds = self.feeds_of(given);
            const std::vector<Variable> fetches = variables_of(fetch_list, self.program);
            auto fetched = self.run(
                [&](ParallelExecutor& executor) { return executor.run_unmerged(fetches, feeds); });
            std::vector<std::vector<Array>> arrays;
            arrays.reserve(fetched.size());
            for (std::vector<Tensor>& of_places : fetched)
              arrays.push_back(arrays_of(std::move(of_places)));
            return arrays;
          },
          "fetch_list"_a, "feeds"_a, "Does the same, and returns each fetch of each place.");
}

void bind_saving(nb::module_& module) {
  using Metadata = std::map<std::string, std::string>;
  nb::class_<InferenceModel>(
      module, "InferenceModel",
      "Run it with executor.run(model.program, feed, model.targets, model.scope).")
      .def_ro("program", &InferenceModel::program)
      .def_ro("scope", &InferenceModel::scope)
      .def_ro("feed_names", &InferenceModel::feed_names)
      .def_ro("targets", &InferenceModel::targets)
      .def_ro("metadata", &InferenceModel::metadata);
  module.def(
      "save_inference_model",
      [](const Path& folder, const std::vector<Variable>& feeds,
         const std::vector<Variable>& targets, const std::optional<Scope>& scope,
         const Metadata& metadata, const RowFilters& row_filters) {
        blocking(
            [&] { save_inference_model(folder, feeds, targets, {scope, metadata, row_filters}); });
      },
      "folder"_a, "feeds"_a, "targets"_a, nb::kw_only(), "scope"_a = nb::none(),
      "metadata"_a = nb::dict(), "row_filters"_a = nb::dict(),
      "Saves the ops that compute the targets from the feeds, and their parameters.");
  module.def(
      "load_inference_model",
      [](const Path& folder) { return blocking([&] { return load_inference_model(folder); }); },
      "folder"_a, "Opens a saved model, of Flotilla's or of Paddle's.");
  for (const auto& [name, function, doc] :
       {std::tuple("save_persistables", &save_persistables,
                   "Saves parameters, optimizer state and step counts."),
        {"load_persistables", load_persistables,
         "Loads them by name. Run the startup program first."}}) {
    module.def(
        name,
        [call = function](const Path& folder, const std::optional<Program>& program,
                          const std::optional<Scope>& scope) {
          blocking([&] {
            call(folder, program.value_or(default_main_program()), scope.value_or(global_scope()));
          });
        },
        "folder"_a, "program"_a = nb::none(), "scope"_a = nb::none(), doc);
  }
}

}  // namespace

void bind_execution(nb::module_& module) {
  bind_scope(module);
  bind_executor(module);
  bind_parallel_executor(module);
  bind_saving(module);
}

}  // namespace flotilla::python
