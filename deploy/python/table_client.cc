// Binds the client through which another framework uses tables.
#include "flotilla/deploy/python/arrays.h"
#include "flotilla/deploy/python/owned_fleet.h"
#include "flotilla/deploy/python/shrinking.h"

namespace flotilla::python {
namespace {

// These are read in place, without the copy that a Tensor would need.
template <typename T>
using Elements = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;

template <typename T>
std::span<const T> span_of(const Elements<T>& array) {
  return {array.data(), array.size()};
}

IdBags bags_of(const Elements<int64_t>& ids, const std::optional<Elements<int64_t>>& offsets,
               std::optional<int64_t> padding) {
  return {span_of(ids), offsets ? span_of(*offsets) : std::span<const int64_t>(), padding};
}

ReadFor purpose_of(bool is_training) {
  return is_training ? ReadFor::kTraining : ReadFor::kTesting;
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

class OwnedTableClient {
 public:
  OwnedTableClient(OwnedFleet& fleet, const DistributedStrategy& strategy)
      : fleet_(fleet), client_(std::make_unique<TableClient>(fleet.get(), strategy)) {}
  OwnedTableClient(const OwnedTableClient&) = delete;
  OwnedTableClient& operator=(const OwnedTableClient&) = delete;

  // In a forked child, the client's destructor would wait for a thread that is not there.
  ~OwnedTableClient() {
    if (is_fork_with_connections()) std::ignore = client_.release();
  }

  // Python's threads expect no crash if they use a client at once.
  template <typename Call>
  auto use(const Call& call) {
    return blocking([&] {
      const std::scoped_lock lock(mutex_);
      return call(*client_);
    });
  }

  // Call it without the GIL.
  void shrink(const ShrinkOptions& options) {
    const std::scoped_lock lock(mutex_);
    client_->shrink(options);
  }

  OwnedFleet& fleet() const { return fleet_; }

 private:
  OwnedFleet& fleet_;
  std::unique_ptr<TableClient> client_;
  std::mutex mutex_;
};

using Owned = OwnedTableClient;

template <typename... Args>
auto of_client(auto method) {
  return [method](Owned& self, Args... args) {
    return self.use([&](TableClient& client) { return (client.*method)(args...); });
  };
}

void bind_table_descriptions(nb::module_& module) {
  nb::class_<TableSpec>(module, "TableSpec", "Describes a table over all 64-bit ids.")
      .def(
          "__init__",
          [](TableSpec* self, const std::string& name, int64_t width, const Dtype& dtype,
             const std::optional<Initializer>& initializer,
             const std::optional<TableLimits>& limits) {
            new (self) TableSpec{name, width, dtype_of(dtype), initializer.value_or(Initializer()),
                                 limits.value_or(TableLimits())};
          },
          "name"_a, "width"_a, nb::kw_only(), "dtype"_a = "float32", "initializer"_a = nb::none(),
          "limits"_a = nb::none());
  nb::class_<BatchIds>(module, "BatchIds", "The distinct ids that one batch has in each table.")
      .def(
          "__init__",
          [](BatchIds* self,
             const std::vector<std::tuple<std::string, Elements<int64_t>, bool>>& lookups) {
            std::vector<TableIds> all;
            all.reserve(lookups.size());
            for (const auto& [table, ids, is_training] : lookups)
              all.push_back({table, span_of(ids), purpose_of(is_training)});
            new (self) BatchIds(all);
          },
          "lookups"_a, "Each look-up is a table's name, its ids, and whether it is for training.");
}

template <typename T>
void bind_add_gradient(nb::class_<Owned>& bound) {
  bound.def(
      "add_gradient",
      [](Owned& self, const std::string& table, const Elements<int64_t>& ids,
         const Elements<T>& gradient, const std::optional<Elements<int64_t>>& offsets,
         std::optional<int64_t> padding) {
        self.use([&](TableClient& client) {
          client.add_gradient(table, bags_of(ids, offsets, padding), span_of(gradient));
        });
      },
      "table"_a, "ids"_a, "gradient"_a, "offsets"_a = nb::none(), "padding"_a = nb::none());
}

void bind_table_steps(nb::class_<Owned>& bound) {
  bound
      .def("fetch", of_client<const BatchIds&, const std::optional<BatchIds>&>(&TableClient::fetch),
           "batch"_a, "next"_a = nb::none(), "Reads a batch's rows in one round trip.")
      .def(
          "look_up",
          [](Owned& self, const std::string& table, const Elements<int64_t>& ids,
             const std::optional<Elements<int64_t>>& offsets, std::optional<int64_t> padding,
             bool is_training) {
            return values_of(self.use([&](TableClient& client) {
              return client.look_up(table, bags_of(ids, offsets, padding), purpose_of(is_training));
            }));
          },
          "table"_a, "ids"_a, "offsets"_a = nb::none(), "padding"_a = nb::none(),
          "is_training"_a = true, "Returns the sum of each bag's rows.")
      .def("missed_look_ups", of_client(&TableClient::missed_look_ups))
      .def("drop_gradients", of_client(&TableClient::drop_gradients))
      .def("step", of_client<double>(&TableClient::step), "gradient_factor"_a = 1.0)
      .def("set_rate_factor", of_client<double>(&TableClient::set_rate_factor), "factor"_a)
      .def("check_peers", of_client(&TableClient::check_peers));
  bind_add_gradient<float>(bound);
  bind_add_gradient<double>(bound);
}

void bind_table_rows(nb::class_<Owned>& bound) {
  bound
      .def(
          "set_rows",
          [](Owned& self, const std::string& table, const Array& ids, const Array& rows) {
            const Tensor own_ids = tensor_of(ids, kInt64, "ids");
            const Tensor own_rows = tensor_of(rows, std::nullopt, "rows");
            self.use([&](TableClient& client) { client.set_rows(table, own_ids, own_rows); });
          },
          "table"_a, "ids"_a, "rows"_a)
      .def(
          "for_each_page",
          [](Owned& self, const std::string& table, const std::function<void(Array, Array)>& use) {
            self.use([&](TableClient& client) {
              client.for_each_page(table, [&](const Tensor& ids, const Tensor& rows) {
                const nb::gil_scoped_acquire gil;
                use(values_of(ids), values_of(rows));
              });
            });
          },
          "table"_a, "use"_a,
          "Passes `use` the ids and rows of each page. It must not use the client.");
  bind_shrink(
      bound, "shrink", [](Owned& self, const ShrinkOptions& options) { self.shrink(options); },
      "Drops stale or rare rows from every table. Every trainer calls it.");
}

void bind_table_storage(nb::class_<Owned>& bound) {
  using TableNames = TableClient::SavedNames;
  bound
      .def("resume",
           [](Owned& self) -> std::optional<nb::bytes> {
             const std::optional<std::string> state = of_client(&TableClient::resume)(self);
             if (!state) return std::nullopt;
             return nb::bytes(state->data(), state->size());
           })
      .def(
          "save_checkpoint",
          [](Owned& self, const nb::bytes& state) {
            of_client<std::string_view> (&TableClient::save_checkpoint)(self, view_of(state));
          },
          "state"_a)
      .def("is_preempted", of_client(&TableClient::is_preempted))
      .def(
          "save",
          [](Owned& self, const Path& folder, const TableNames& names, const nb::bytes& state) {
            self.use([&, bytes = view_of(state)](TableClient& client) {
              client.save(folder, names, bytes);
            });
          },
          "folder"_a, "names"_a, "state"_a)
      .def("load", of_client<const Path&, const TableNames&>(&TableClient::load), "folder"_a,
           "names"_a)
      .def_static(
          "saved_state",
          [](const Path& folder) {
            const std::string state = computing([&] { return TableClient::saved_state(folder); });
            return nb::bytes(state.data(), state.size());
          },
          "folder"_a);
}

}  // namespace

void bind_table_client(nb::module_& module) {
  using Strategy = std::optional<DistributedStrategy>;
  using Groups = std::vector<std::pair<Optimizer, std::vector<TableSpec>>>;
  bind_table_descriptions(module);
  module.def(
      "serve_tables",
      [](OwnedFleet& fleet, const Strategy& strategy) {
        fleet.begin_preempting();
        blocking([&] { serve_tables(fleet.get(), strategy.value_or(DistributedStrategy())); });
        fleet.end_preempting();
      },
      "fleet"_a, "strategy"_a = nb::none(),
      "Serves the tables that trainer 0's TableClient describes, until every trainer has stopped.");
  nb::class_<Owned> bound(module, "TableClient",
                          "Tables for a framework that computes its own gradients.");
  bound
      .def(
          "__init__",
          [](Owned* self, OwnedFleet& fleet, const Strategy& strategy) {
            new (self) Owned(fleet, strategy.value_or(DistributedStrategy()));
          },
          "fleet"_a, "strategy"_a = nb::none(), nb::keep_alive<1, 2>())
      .def(
          "open",
          [](Owned& self, const Groups& given, uint64_t seed, const std::optional<Path>& folder,
             int keep, double grace_seconds) {
            std::vector<TableGroup> groups;
            groups.reserve(given.size());
            for (const auto& [optimizer, tables] : given) groups.push_back({optimizer, tables});
            std::optional<TableCheckpoints> checkpoints;
            if (folder) checkpoints = {*folder, keep, grace_seconds};
            self.use([&](TableClient& client) { client.open(groups, seed, checkpoints); });
            if (folder) self.fleet().begin_preempting();
          },
          "groups"_a, nb::kw_only(), "seed"_a = 0, "checkpoints"_a = nb::none(),
          "keep"_a = CheckpointOptions().keep,
          "grace_seconds"_a = CheckpointOptions().grace_seconds,
          "Makes the tables, which come as pairs of an optimizer and the tables that it trains.");
  bind_table_steps(bound);
  bind_table_rows(bound);
  bind_table_storage(bound);
}

}  // namespace flotilla::python
