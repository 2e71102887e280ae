// Binds the profiler, whose life in C++ is a `with` block here.
#include "flotilla/deploy/python/bindings.h"

namespace flotilla::python {
namespace {

// Answers from the profiler within the block, and afterwards with what it had recorded at the end.
class ProfiledBlock {
 public:
  void enter() { running_ = std::make_unique<Profiler>(); }

  void exit() {
    last_ = {summary(), trace()};
    running_.reset();
  }

  std::string summary() const { return running_ ? running_->summary() : last().summary; }
  std::string trace() const { return running_ ? running_->trace() : last().trace; }

 private:
  struct Recording {
    std::string summary;
    std::string trace;
  };

  const Recording& last() const {
    if (last_) return *last_;
    throw Error(ErrorCode::kInvalidArgument, "a Profiler records only within a `with` block");
  }

  std::unique_ptr<Profiler> running_;
  std::optional<Recording> last_;
};

}  // namespace

void bind_profiler(nb::module_& module) {
  nb::class_<ProfiledBlock>(module, "Profiler",
                            "Records where this process's time goes, within a `with` block.")
      .def(nb::init<>())
      .def(
          "__enter__",
          [](ProfiledBlock& self) -> ProfiledBlock& {
            self.enter();
            return self;
          },
          nb::rv_policy::none)
      .def(
          "__exit__", [](ProfiledBlock& self, const nb::args&) { self.exit(); },
          nb::sig("def __exit__(self, *exception: object) -> None"))
      .def("summary", &ProfiledBlock::summary, "Returns a table of a step's time in each part.")
      .def("trace", &ProfiledBlock::trace, "Returns the timed spans, in Chrome's trace format.");
}

}  // namespace flotilla::python
