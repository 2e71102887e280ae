#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/place.h"
#include "flotilla/runtime/program.h"
#include "flotilla/runtime/scope.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

// Maps the names of a program's inputs to one batch.
using Feed = std::map<std::string, Tensor>;

// Runs programs on one place. It prepares each combination of program, feed names, fetch list and
// scope once, and keeps the last few, so later runs cost little beyond their kernels.
//
// An Executor keeps its scope alive. Use it from one thread at a time.
class Executor {
 public:
  explicit Executor(Place place = CPUPlace(), Scope scope = global_scope(),
                    Precision precision = Precision::kFull);
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  Place place() const { return place_; }
  Scope scope() const { return scope_; }

  // Runs the program's first block, and returns the values of `fetch_list`, which never change
  // afterwards. Variables are matched by name, so a program's variables also serve for its clones.
  //
  // An op is skipped if it changes no persistable variable and no fetch depends on it. The inputs
  // of a skipped op need not be fed.
  std::vector<Tensor> run(const Program& program, const Feed& feed = {},
                          const std::vector<Variable>& fetch_list = {});

  // Runs the program in `scope` instead of the executor's own scope.
  std::vector<Tensor> run(const Program& program, const Feed& feed,
                          const std::vector<Variable>& fetch_list, const Scope& scope);

 private:
  struct Plans;

  Place place_;
  Scope scope_;
  Precision precision_;
  std::unique_ptr<Plans> plans_;
};

}  // namespace flotilla
