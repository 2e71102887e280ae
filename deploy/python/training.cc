// Trains in this process. The command's own parser reads the options, so that they cannot differ.
#include <mutex>

#include "flotilla/deploy/cli/train_flags.h"
#include "flotilla/deploy/launcher/launch_options.h"
#include "flotilla/deploy/python/bindings.h"

namespace flotilla::python {
namespace {

cli::TrainFlags parsed_flags(const std::vector<nb::bytes>& arguments) {
  cli::OptionParser parser("train", "", "");
  std::optional<cli::TrainFlags> flags = cli::parse_train_flags(parser, texts_of(arguments));
  if (!flags || flags->print_programs || flags->job.output_is_claimed)
    cli::fail_usage("only the command takes --help, --print-programs and --output-is-claimed");
  if (flags->job.follow)
    cli::fail_usage("--follow never returns a model, so run the command `flotilla train` for it");
  if (flags->has_mpi_roles || flags->cluster.is_spread() || has_role_from_environment()) {
    cli::fail_usage(
        "flotilla.train starts a job's processes itself, on this machine; under a scheduler or on "
        "several machines, run the command `flotilla train`");
  }
  refuse_to_be_one_of_several_tasks();
  return std::move(*flags);
}

// One thread runs it, while another may ask for its progress.
class Training {
 public:
  // These are the share that is done, the epoch, and the limit of the epochs.
  using Status = std::tuple<double, int64_t, int64_t>;

  explicit Training(const std::vector<nb::bytes>& arguments) : flags_(parsed_flags(arguments)) {}

  bool is_cluster() const { return flags_.cluster.is_given(); }
  nb::bytes output() const { return nb::bytes(flags_.job.output.c_str()); }

  void run(const DataFiles& data, const std::optional<DataFiles>& eval_data,
           const nb::bytes& output, const std::stop_source& stop) {
    job::TrainOptions options = flags_.job;
    options.output = text_of(output);
    set_data(data, options.data);
    if (eval_data) set_data(*eval_data, options.eval_data);
    const nb::gil_scoped_release released;
    job::ProgressLine line;
    const auto on_progress = [&](const job::Progress& progress) {
      line.show(progress);
      if (progress.event != job::Progress::Event::kStep) return;
      const std::scoped_lock lock(mutex_);
      status_ = {progress.done.examples / progress.total_examples, progress.epoch, progress.epochs};
    };
    job::train(options, {.stop = stop.get_token(), .on_progress = on_progress});
  }

  std::optional<Status> status() {
    const std::scoped_lock lock(mutex_);
    return status_;
  }

 private:
  cli::TrainFlags flags_;
  std::mutex mutex_;
  std::optional<Status> status_;
};

}  // namespace

void bind_training(nb::module_& module) {
  nb::class_<Training>(module, "Training")
      .def(nb::init<const std::vector<nb::bytes>&>())
      .def_prop_ro("is_cluster", &Training::is_cluster)
      .def_prop_ro("output", &Training::output)
      .def_prop_ro("status", &Training::status)
      .def("run", &Training::run, nb::arg("data"), nb::arg("eval_data").none(), nb::arg("output"),
           nb::arg("stop"));
}

}  // namespace flotilla::python
