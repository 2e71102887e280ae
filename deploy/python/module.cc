// Assembles the module, and turns Flotilla's errors into Python's.
#include <csignal>

#include "flotilla/deploy/python/bindings.h"
#include "flotilla/runtime/error.h"
#include "flotilla/runtime/log_level.h"

namespace flotilla::python {
namespace {

// Returns the name of a class in flotilla/_errors.py.
const char* exception_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
    case ErrorCode::kConfiguration:
      return "UsageError";
    case ErrorCode::kBadData:
      return "DataError";
    case ErrorCode::kIo:
      return "FileError";
    case ErrorCode::kOutOfMemory:
      return "OutOfMemoryError";
    case ErrorCode::kPeerLost:
      return "PeerLostError";
    case ErrorCode::kFailedPrecondition:
    case ErrorCode::kCancelled:
    case ErrorCode::kInternal:
      break;
  }
  return "Error";
}

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) try {
  std::rethrow_exception(thrown);
} catch (const Error& error) {
  const nb::object type =
      nb::module_::import_("flotilla._errors").attr(exception_for(error.code()));
  PyErr_Format(type.ptr(), "%s", error.what());
}

// Python knows only of its own handlers, so its signal.signal cannot put another package's back.
class SavedSigint {
 public:
  SavedSigint() { sigaction(SIGINT, nullptr, &action_); }

  void restore() const { sigaction(SIGINT, &action_, nullptr); }

 private:
  struct sigaction action_ = {};
};

void bind_all(nb::module_& module) {
  // Objects that a script's globals or a notebook still hold at exit are no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_in_python);
  module.attr("version") = FLOTILLA_VERSION;
  module.def("set_log_level", [](const std::string& level) { set_log_level(level); });
  nb::class_<std::stop_source>(module, "Stop")
      .def(nb::init<>())
      .def("request", [](std::stop_source& stop) { stop.request_stop(); });
  nb::class_<SavedSigint>(module, "SavedSigint")
      .def(nb::init<>())
      .def("restore", &SavedSigint::restore);
  bind_programs(module);
  bind_parameters(module);
  bind_layers(module);
  bind_custom_ops(module);
  bind_optimizers(module);
  bind_execution(module);
  bind_roles(module);
  bind_fleet(module);
  bind_table_client(module);
  bind_datasets(module);
  bind_data(module);
  bind_training(module);
  bind_scoring(module);
  bind_tools(module);
  bind_profiler(module);
}

}  // namespace
}  // namespace flotilla::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter.
NB_MODULE(_native, module) { flotilla::python::bind_all(module); }
