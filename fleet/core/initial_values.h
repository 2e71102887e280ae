// What a trainer's scope holds before the trainer joins its job.
#pragma once

#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/trainer/parameters/scope_binding.h"

namespace flotilla {

// Runs the startup ops whose outputs have no value yet.
void complete_startup(const Program& startup, const Scope& scope);

// Returns the names of the scope's tables that have rows, and of its tensors that differ from what
// the startup program gives them. Somebody has set those.
NameSet variables_that_were_set(const Program& startup, const Scope& scope,
                                const NameSet& candidates);

// Sends the scope's own value of a variable to the service that now holds it.
void hand_over(const std::string& name, const Scope& scope, ScopeBinding& binding);

}  // namespace flotilla
