#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "flotilla/fleet/strategy.h"
#include "flotilla/runtime/defaults.h"

namespace flotilla {

using DistributeTranspilerConfig = DistributedStrategy;

struct TranspileOptions {
  int trainer_id = 0;
  std::vector<std::string> pservers = {};  // Each "host:port".
  int trainers = 1;
  std::optional<Program> program = {};  // These two are the default ones by default.
  std::optional<Program> startup_program = {};
  std::string job_id = {};
};

// The transpiler that Fleet uses, for looking at a job's programs or running them yourself. A
// server runs its startup and then its main program with an Executor. A trainer runs its program
// between `connect` and `close`.
class DistributeTranspiler {
 public:
  explicit DistributeTranspiler(const DistributeTranspilerConfig& config = {});
  DistributeTranspiler(DistributeTranspiler&&) noexcept;
  DistributeTranspiler& operator=(DistributeTranspiler&&) noexcept;
  ~DistributeTranspiler();

  // Call it once, after an optimizer's minimize. It leaves the programs as they are.
  void transpile(const TranspileOptions& options);

  Program get_trainer_program() const;
  Program get_trainer_startup_program() const;

  Program get_pserver_program(const std::string& endpoint) const;
  Program get_startup_program(const std::string& endpoint) const;
  // Both of those: main, then startup.
  std::pair<Program, Program> get_pserver_programs(const std::string& endpoint) const;

  // As Fleet's init_worker, barrier_worker and stop_worker.
  void connect(const Scope& scope = global_scope());
  void barrier();
  void close();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace flotilla
