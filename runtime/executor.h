#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <optional>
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
  // Without a scope, each run uses the global scope of that moment, so it follows a ScopeGuard.
  explicit Executor(Place place = CPUPlace(), const std::optional<Scope>& scope = std::nullopt,
                    Precision precision = Precision::kFull);
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  Place place() const { return place_; }
  Scope scope() const;

  // Runs the program's first block, and returns the values of `fetch_list`, which never change
  // afterwards. A fetch may be another program's variable only if this program computes it in the
  // same way, as a clone does.
  //
  // An op is skipped if it changes no persistable variable and no fetch depends on it. The inputs
  // of a skipped op need not be fed.
  std::vector<Tensor> run(const Program& program, const Feed& feed = {},
                          const std::vector<Variable>& fetch_list = {});

  // Runs the program in `scope` instead of the executor's own scope.
  std::vector<Tensor> run(const Program& program, const Feed& feed,
                          const std::vector<Variable>& fetch_list, const Scope& scope);

 private:
  struct State;

  Place place_;
  Precision precision_;
  std::unique_ptr<State> state_;
};

}  // namespace flotilla
