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

// Runs programs. It prepares each combination of program, feed names, fetch list and scope once,
// and remembers the last few. Use one Executor from one thread at a time.
class Executor {
 public:
  explicit Executor(Place place = CPUPlace(), Scope scope = global_scope(),
                    Precision precision = Precision::kFull);
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  Place place() const { return place_; }
  Scope scope() const { return scope_; }

  // Runs the program's first block and returns the fetched values, which never change afterwards.
  // Variables are matched by name, so those of a program serve for its clones. An op is skipped
  // if it changes nothing stored and no fetch depends on it, and its inputs need not be fed.
  std::vector<Tensor> run(const Program& program, const Feed& feed = {},
                          const std::vector<Variable>& fetch_list = {});

  // The same in another scope.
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
