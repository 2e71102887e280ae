#include "flotilla/runtime/defaults.h"

#include <utility>

namespace flotilla {
namespace {

struct Defaults {
  Program main;
  Program startup;
  Scope scope;
};

Defaults& defaults() {
  thread_local Defaults instance;
  return instance;
}

}  // namespace

Program default_main_program() { return defaults().main; }

Program default_startup_program() { return defaults().startup; }

Scope global_scope() { return defaults().scope; }

Program switch_main_program(Program program) {
  return std::exchange(defaults().main, std::move(program));
}

Program switch_startup_program(Program program) {
  return std::exchange(defaults().startup, std::move(program));
}

ProgramGuard::ProgramGuard(Program main, std::optional<Program> startup)
    : previous_main_(switch_main_program(std::move(main))) {
  if (startup) previous_startup_ = switch_startup_program(std::move(*startup));
}

ProgramGuard::~ProgramGuard() {
  switch_main_program(previous_main_);
  if (previous_startup_) switch_startup_program(*previous_startup_);
}

ScopeGuard::ScopeGuard(Scope scope)
    : previous_(std::exchange(defaults().scope, std::move(scope))) {}

ScopeGuard::~ScopeGuard() { defaults().scope = previous_; }

}  // namespace flotilla
