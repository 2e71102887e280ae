// Binds schemas and datasets, and the passes over them.
#include "flotilla/deploy/python/arrays.h"
#include "flotilla/deploy/python/owned_fleet.h"

namespace flotilla::python {
namespace {

using Names = std::vector<std::string>;

void bind_schema(nb::module_& module) {
  nb::class_<SchemaInputs::Slot>(module, "Slot",
                                 "The ids of one column, and their values if it has any.")
      .def_ro("column", &SchemaInputs::Slot::column)
      .def_ro("ids", &SchemaInputs::Slot::ids)
      .def_ro("values", &SchemaInputs::Slot::values)
      .def_ro("generation", &SchemaInputs::Slot::generation);
  nb::class_<SchemaInputs>(module, "SchemaInputs", "The variables that a schema's batches feed.")
      .def_ro("label", &SchemaInputs::label)
      .def_ro("dense", &SchemaInputs::dense,
              "Each number and its signed logarithm, both standardised.")
      .def_ro("slots", &SchemaInputs::slots)
      .def_ro("weight", &SchemaInputs::weight)
      .def_ro("buckets", &SchemaInputs::buckets)
      .def_ro("later_dense", &SchemaInputs::later_dense)
      .def_ro("all", &SchemaInputs::all, "Every variable except the label and the weight.");
  nb::class_<DataSchema>(module, "DataSchema", "Says how rows become batches.")
      .def_static(
          "infer",
          [](const Array& data, const std::string& format, const std::string& label,
             const Names& dense, const Names& ignore, const Names& multi_valued,
             const Names& categorical, const std::string& weight, const Names& crosses,
             const std::string& loss, const Names& positive, const Names& classes,
             const Names& columns, bool no_header, const std::optional<std::string>& delimiter,
             const std::string& slots_file, const Dtype& dtype, const std::string& pipe_command) {
            const DataFiles files = files_of(data, pipe_command);
            const SchemaOptions options{
                format,     label,           dense,
                ignore,     multi_valued,    enum_of<Loss>(loss, job::train_choices().losses),
                positive,   classes,         {columns, no_header, delimiter},
                slots_file, dtype_of(dtype), categorical,
                weight,     crosses};
            return blocking([&] { return DataSchema::infer(files, options); });
          },
          "data"_a, nb::kw_only(), "format"_a = "", "label"_a = "", "dense"_a = nb::tuple(),
          "ignore"_a = nb::tuple(), "multi_valued"_a = nb::tuple(), "categorical"_a = nb::tuple(),
          "weight"_a = "", "crosses"_a = nb::tuple(), "loss"_a = "logistic",
          "positive"_a = nb::tuple(), "classes"_a = nb::tuple(), "columns"_a = nb::tuple(),
          "no_header"_a = false, "delimiter"_a = nb::none(), "slots_file"_a = "",
          "dtype"_a = "float32", "pipe_command"_a = "",
          "Reads all the rows of some paths or of a table, to find the columns and their scaling.")
      .def_static(
          "of_variables", &DataSchema::of_variables, "use_var"_a, "format"_a = "multislot",
          "Makes a schema in which each variable is one slot of text, as Paddle's use_var does.")
      .def_static("parse", &DataSchema::parse, "text"_a)
      .def("serialize", &DataSchema::serialize,
           "Returns JSON. A model that has it as the metadata \"schema\" can score raw rows.")
      .def("add_inputs", &DataSchema::add_inputs,
           "Declares the inputs in the default main program.")
      .def(
          "with_layout",
          [](const DataSchema& self, const Names& columns, bool no_header,
             const std::optional<std::string>& delimiter) {
            return self.with_layout({columns, no_header, delimiter});
          },
          nb::kw_only(), "columns"_a = nb::tuple(), "no_header"_a = false,
          "delimiter"_a = nb::none(), "Returns the same schema for files that are laid out so.")
      .def("loss",
           [](const DataSchema& self) {
             return job::train_choices().losses[static_cast<int>(self.loss())];
           })
      .def("dtype", [](const DataSchema& self) { return name_of(self.dtype()); })
      .def("classes", &DataSchema::classes)
      .def("labels", &DataSchema::labels)
      .def("label_mean", &DataSchema::label_mean, "position"_a = 0)
      .def("label_deviation", &DataSchema::label_deviation, "position"_a = 0);
}

template <typename Kind>
nb::class_<Kind, Dataset> bind_kind(nb::module_& module, const char* name, const char* doc) {
  nb::class_<Kind, Dataset> kind(module, name, doc);
  kind.def(
      "__init__",
      [](Kind* self, const DataSchema& schema, const Array& data, OwnedFleet* fleet,
         int64_t batch_size, uint64_t seed, int64_t shuffle_buffer, int64_t max_bad_rows,
         bool labelled, const std::string& pipe_command) {
        const DatasetOptions options{
            files_of(data, pipe_command), batch_size, seed, shuffle_buffer, max_bad_rows, labelled};
        blocking([&] {
          fleet != nullptr ? new (self) Kind(schema, options, fleet->get())
                           : new (self) Kind(schema, options);
        });
      },
      "schema"_a, "data"_a, "fleet"_a = nb::none(), nb::kw_only(),
      "batch_size"_a = DatasetOptions().batch_size, "seed"_a = 0, "shuffle_buffer"_a = 0,
      "max_bad_rows"_a = 0, "labelled"_a = true, "pipe_command"_a = "", nb::keep_alive<1, 4>(),
      "The data is paths or a table. With a fleet, its trainers share the rows.");
  return kind;
}

void bind_kinds(nb::module_& module) {
  using UseBatch = std::function<void(std::map<std::string, Array>)>;
  nb::class_<PassSummary>(module, "PassSummary", "Counts what one trainer read in one pass.")
      .def_ro("rows", &PassSummary::rows)
      .def_ro("bad_rows", &PassSummary::bad_rows)
      .def_ro("label_counts", &PassSummary::label_counts);
  nb::class_<Dataset>(module, "Dataset",
                      "Gives one trainer its rows. Use it from one thread at a time.")
      .def(
          "for_each_batch",
          [](Dataset& self, const UseBatch& use) {
            return blocking([&] {
              return self.for_each_batch([&](const Batch& batch) {
                const nb::gil_scoped_acquire gil;
                use(arrays_of(batch.feed));
              });
            });
          },
          "use"_a, "Calls `use` with the feed of each batch of one pass.")
      .def(
          "next_batch",
          [](const Dataset& self) {
            const Batch* next = self.next_batch();
            return next != nullptr ? std::optional(arrays_of(next->feed)) : std::nullopt;
          },
          "Within `use`, returns the next batch's feed if it has been read already.")
      .def_prop_rw("epoch", &Dataset::epoch, &Dataset::set_epoch)
      .def("position", &Dataset::position)
      .def("seek", blocking_method(&Dataset::seek), "position"_a,
           "Makes the next pass go on from the position.")
      .def("row_count", blocking_method(&Dataset::row_count));
  bind_kind<QueueDataset>(module, "QueueDataset",
                          "Streams its rows on each pass, in bounded memory.");
  bind_kind<InMemoryDataset>(module, "InMemoryDataset", "Parses its rows once, and keeps them.")
      .def("load_into_memory", blocking_method(&InMemoryDataset::load_into_memory))
      .def("release_memory", blocking_method(&InMemoryDataset::release_memory))
      .def("local_shuffle", blocking_method(&InMemoryDataset::local_shuffle))
      .def(
          "global_shuffle",
          [](InMemoryDataset& self, OwnedFleet& fleet) {
            blocking([&] { self.global_shuffle(fleet.get()); });
          },
          "fleet"_a, "Deals the rows out among the trainers anew. Every trainer calls it.")
      .def(
          "get_memory_data_size",
          [](const InMemoryDataset& self, OwnedFleet* fleet) {
            return blocking([&] {
              return fleet != nullptr ? self.get_memory_data_size(fleet->get())
                                      : self.get_memory_data_size();
            });
          },
          "fleet"_a = nb::none(),
          "Returns this trainer's number of rows, or with a fleet that of all.");
}

void bind_pass(nb::module_& module, const char* name, decltype(&train_from_dataset) pass,
               const char* doc) {
  using Handler = std::function<void(std::vector<Array>)>;
  module.def(
      name,
      [pass](const Program& program, Dataset& dataset,
             const std::vector<VariableOrName>& fetch_list, const Names& fetch_info,
             int64_t print_period, const std::optional<Handler>& fetch_handler,
             const std::optional<Scope>& scope, int thread, bool barrier,
             const std::string& precision, const std::vector<Place>& places, bool repeats_rows) {
        const auto after_batch = [&](const PassStep& step) {
          if (!fetch_handler) return;
          const nb::gil_scoped_acquire gil;
          (*fetch_handler)(arrays_of(step.fetched));
        };
        const PassOptions options{.fetch_list = variables_of(fetch_list, program),
                                  .fetch_info = fetch_info,
                                  .print_period = print_period,
                                  .fetch_handler = after_batch,
                                  .scope = scope,
                                  .thread = thread,
                                  .barrier = barrier,
                                  .precision = precision_of(precision),
                                  .places = places,
                                  .repeats_rows = repeats_rows};
        return blocking([&] { return pass(program, dataset, options); });
      },
      "program"_a, "dataset"_a, nb::kw_only(), "fetch_list"_a = nb::tuple(),
      "fetch_info"_a = nb::tuple(), "print_period"_a = PassOptions().print_period,
      "fetch_handler"_a = nb::none(), "scope"_a = nb::none(), "thread"_a = 0, "barrier"_a = true,
      "precision"_a = "f32", "places"_a = nb::tuple(), "repeats_rows"_a = false, doc);
}

}  // namespace

void bind_datasets(nb::module_& module) {
  bind_schema(module);
  bind_kinds(module);
  bind_pass(
      module, "train_from_dataset", train_from_dataset,
      "Runs the program on each batch of one pass. A fetch_handler gets each batch's fetches.");
  bind_pass(module, "infer_from_dataset", infer_from_dataset,
            "Does what train_from_dataset does with the program's clone for testing.");
}

}  // namespace flotilla::python
