// What a set of train's options stands for.
#pragma once

#include "flotilla/deploy/commands/output_folder.h"
#include "flotilla/deploy/commands/train_options.h"
#include "flotilla/deploy/results.h"
#include "flotilla/ops/optimizer.h"

namespace flotilla {

std::vector<std::string> optimizer_names();
Optimizer optimizer_for(const TrainOptions& options);

// Prints a finished job's summary. If there is data to evaluate, the saved model is scored on it.
void report_finished_job(const TrainOptions& options, const OutputFolder& output, Json summary);

// All that makes one job differ from another, which the cluster's shape does not.
Json job_identity(const TrainOptions& options, uint64_t data_fingerprint);

}  // namespace flotilla
