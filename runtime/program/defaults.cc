#include "flotilla/runtime/defaults.h"

#include <utility>
#include "flotilla/runtime/program/default_scope.h"
#include "flotilla/runtime/program/stored_names.h"
#include "flotilla/runtime/program/value.h"

namespace flotilla {
namespace {

struct Defaults {
  Program main;
  Program startup;
  Scope scope;
  int scope_guards = 0;
  std::shared_ptr<StoredNames> guarded_names;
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

ScopeGuard::ScopeGuard(Scope scope) : previous_(std::exchange(defaults().scope, std::move(scope))) {
  ++defaults().scope_guards;
}

ScopeGuard::~ScopeGuard() {
  defaults().scope = previous_;
  --defaults().scope_guards;
}

Scope DefaultScope::current() const {
  const bool follows = std::this_thread::get_id() == maker_ || defaults().scope_guards != 0;
  return !is_given_ && follows ? global_scope() : first_;
}

UniqueNameGuard::UniqueNameGuard()
    : previous_(std::exchange(defaults().guarded_names,
                              std::make_shared<StoredNames>(/*is_deliberate=*/true))) {}

UniqueNameGuard::~UniqueNameGuard() { defaults().guarded_names = previous_; }

std::shared_ptr<StoredNames> StoredNames::current() {
  if (defaults().guarded_names) return defaults().guarded_names;
  if (!find_resource<StoredNames>(global_scope()))
    attach_resource(global_scope(), std::make_shared<StoredNames>(/*is_deliberate=*/false));
  return find_resource<StoredNames>(global_scope());
}

}  // namespace flotilla
