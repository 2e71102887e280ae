#pragma once

#include "flotilla/trainer/parameters/check_step_op.h"
#include "flotilla/trainer/parameters/parameter_service.h"

namespace flotilla {

// For each table that a trainer's programs use, a scope of the trainer's that holds it.
using TableScopes = std::map<std::string, Scope>;

// Makes the service of a lone process, whose job has one trainer and no servers. `values` holds the
// parameters and the optimizer's state, whole, and `steps` counts the steps that change them.
// `tables` are those that it measures and shrinks, which need not all be parameters.
//
// The transpiler leaves such a process's update ops in its programs, where they change the values
// in place. So a step copies nothing, and dense parameters can stay on a GPU.
std::unique_ptr<ParameterService> make_in_process_service(
    Partition values, TableScopes tables = {},
    std::shared_ptr<const StepCount> steps = std::make_shared<StepCount>());

void sweep_tables(const TableScopes& tables, const TableSweep& sweep);

}  // namespace flotilla
