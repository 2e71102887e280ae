// Takes paths, and tables through Arrow's C stream interface.
#include <arrow/c/abi.h>

#include <cerrno>
#include <utility>

#include "flotilla/deploy/cli/output.h"
#include "flotilla/deploy/python/bindings.h"

namespace flotilla::python {
namespace {

// Passes a stream on, and ends it if a signal's handler raises, as Ctrl-C's does. The thread that
// made it must be the one that reads it, and the producer's capsule must outlive it.
class InterruptibleStream {
 public:
  explicit InterruptibleStream(ArrowArrayStream& producer) : producer_(producer) {}

  ArrowArrayStream stream() {
    return {.get_schema =
                [](ArrowArrayStream* own, ArrowSchema* out) {
                  ArrowArrayStream& producer = of(own).producer_;
                  return producer.get_schema(&producer, out);
                },
            .get_next = [](ArrowArrayStream* own, ArrowArray* out) { return of(own).next(out); },
            .get_last_error =
                [](ArrowArrayStream* own) {
                  ArrowArrayStream& producer = of(own).producer_;
                  return of(own).interruption_ ? "interrupted" : producer.get_last_error(&producer);
                },
            .release = [](ArrowArrayStream* own) { own->release = nullptr; },
            .private_data = this};
  }

  void rethrow_interruption() const {
    if (interruption_) std::rethrow_exception(interruption_);
  }

 private:
  static InterruptibleStream& of(ArrowArrayStream* own) {
    return *static_cast<InterruptibleStream*>(own->private_data);
  }

  int next(ArrowArray* out) {
    if (const nb::gil_scoped_acquire gil; PyErr_CheckSignals() != 0) {
      interruption_ = std::make_exception_ptr(nb::python_error());
      return EINTR;
    }
    return producer_.get_next(&producer_, out);
  }

  ArrowArrayStream& producer_;
  std::exception_ptr interruption_;
};

DataFiles data_of_stream(const nb::capsule& capsule) {
  auto* producer =
      static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
  if (producer == nullptr) throw nb::python_error();
  if (producer->release == nullptr) cli::fail_usage("the table's stream has been read already");
  InterruptibleStream interruptible(*producer);
  ArrowArrayStream stream = interruptible.stream();
  try {
    const nb::gil_scoped_release released;
    return DataFiles::from_arrow_stream(&stream);
  } catch (const Error&) {
    interruptible.rethrow_interruption();
    throw;
  }
}

}  // namespace

void set_data(const DataFiles& data, DataFiles& files) {
  if (data.listing && !files.pipe_command.empty())
    cli::fail_usage("--pipe-command is for files, and cannot read a table in memory");
  files.paths = data.paths;
  files.listing = data.listing;
}

DataFiles files_of(nb::handle data, const std::string& pipe_command) {
  DataFiles files{.pipe_command = pipe_command};
  set_data(nb::cast<DataFiles>(nb::module_::import_("flotilla._data").attr("native_data")(data)),
           files);
  return files;
}

void bind_data(nb::module_& module) {
  nb::class_<DataFiles>(module, "Data")
      .def_static("of_paths",
                  [](const std::vector<nb::bytes>& paths) { return DataFiles{texts_of(paths)}; })
      .def_static("of_stream", data_of_stream);
}

}  // namespace flotilla::python
