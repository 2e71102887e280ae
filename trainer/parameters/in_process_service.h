#pragma once

#include "flotilla/trainer/parameters/check_step_op.h"
#include "flotilla/trainer/parameters/parameter_service.h"

namespace flotilla {

// Makes the service of a lone process, whose job has one trainer and no servers. `values` holds the
// parameters and the optimizer's state, whole, and `steps` counts the steps that change them.
//
// The transpiler leaves such a process's update ops in its programs, where they change the values
// in place. So a step copies nothing, and dense parameters can stay on a GPU.
std::unique_ptr<ParameterService> make_in_process_service(
    Partition values, std::shared_ptr<const StepCount> steps = std::make_shared<StepCount>());

// Shrinks every table of the partition.
void shrink_tables(const Partition& partition, const ShrinkOptions& options);

}  // namespace flotilla
