// The programs that layers add to and the scope that new executors take. Each thread has its own.
#pragma once

#include <optional>

#include "flotilla/runtime/program.h"
#include "flotilla/runtime/scope.h"

namespace flotilla {

Program default_main_program();
Program default_startup_program();
Scope global_scope();

// Each returns the previous one.
Program switch_main_program(Program program);
Program switch_startup_program(Program program);

// Switches the main program, and the startup program if one is given, for the guard's lifetime.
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

// Switches the global scope for the guard's lifetime.
class ScopeGuard {
 public:
  [[nodiscard]] explicit ScopeGuard(Scope scope);
  ScopeGuard(const ScopeGuard&) = delete;
  ScopeGuard& operator=(const ScopeGuard&) = delete;
  ~ScopeGuard();

 private:
  Scope previous_;
};

}  // namespace flotilla
