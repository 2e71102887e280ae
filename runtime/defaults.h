// The default programs, which layers add to, and the default scope, which executors run in. Each
// thread has its own defaults.
#pragma once

#include <optional>

#include <memory>
#include "flotilla/runtime/program.h"
#include "flotilla/runtime/scope.h"

namespace flotilla {

// Returns the program that holds the model's ops, and is run on each batch.
Program default_main_program();

// Returns the program that gives the parameters their initial values, and is run once.
Program default_startup_program();

// Returns the scope that an executor uses unless it is given another.
Scope global_scope();

// Each of these makes `program` this thread's default, and returns the previous default.
Program switch_main_program(Program program);
Program switch_startup_program(Program program);

// Switches this thread's main program, and its startup program if one is given, for as long as the
// guard lives. Destroy it on the thread that made it.
class ProgramGuard {
 public:
  [[nodiscard]] explicit ProgramGuard(Program main, std::optional<Program> startup = std::nullopt);
  ProgramGuard(const ProgramGuard&) = delete;
  ProgramGuard& operator=(const ProgramGuard&) = delete;
  ~ProgramGuard();

 private:
  Program previous_main_;
  std::optional<Program> previous_startup_;
};

// Switches this thread's global scope for as long as the guard lives. Destroy it on the thread that
// made it.
class ScopeGuard {
 public:
  [[nodiscard]] explicit ScopeGuard(Scope scope);
  ScopeGuard(const ScopeGuard&) = delete;
  ScopeGuard& operator=(const ScopeGuard&) = delete;
  ~ScopeGuard();

 private:
  Scope previous_;
};

class StoredNames;

// Layers number their parameters ("fc_0.w_0", "fc_1.w_0") across all programs that are built under
// one global scope, so that no two are shared by accident. While this guard lives, the numbers
// start from 0 again. Two programs that are built alike, each under a guard, share their
// parameters.
class UniqueNameGuard {
 public:
  [[nodiscard]] UniqueNameGuard();
  UniqueNameGuard(const UniqueNameGuard&) = delete;
  UniqueNameGuard& operator=(const UniqueNameGuard&) = delete;
  ~UniqueNameGuard();

 private:
  std::shared_ptr<StoredNames> previous_;
};

}  // namespace flotilla
