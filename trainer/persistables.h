// Saving all that training needs to go on: parameters, optimizer state and step counts. These are
// for a program that is trained without a Fleet, which has calls of its own.
#pragma once

#include <filesystem>

#include "flotilla/runtime/defaults.h"

namespace flotilla {

// What is already in `folder` stays whole until the new file replaces it.
void save_persistables(const std::filesystem::path& folder,
                       const Program& program = default_main_program(),
                       const Scope& scope = global_scope());

// Call it after the startup program. The folder may also be an inference model, which has no
// optimizer state; of a model and persistables in one folder, the newer is loaded. Variables are
// matched by name; a parameter that the folder lacks keeps its value, with a warning.
void load_persistables(const std::filesystem::path& folder,
                       const Program& program = default_main_program(),
                       const Scope& scope = global_scope());

}  // namespace flotilla
