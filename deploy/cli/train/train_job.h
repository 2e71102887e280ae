// What a set of train's options stands for.
#pragma once

#include "flotilla/deploy/cli/config_file.h"
#include "flotilla/deploy/cli/results.h"
#include "flotilla/deploy/cli/train/output_folder.h"
#include "flotilla/deploy/cli/train/train_options.h"
#include "flotilla/ops/optimizer.h"

namespace flotilla {

std::vector<std::string> optimizer_names();
double learning_rate_for(const TrainOptions& options);
Optimizer optimizer_for(const TrainOptions& options, int trainers);

// Where a trainer computes. None stands for CPU threads.
std::vector<Place> places_for(const TrainOptions& options);

// Whether --init-from is an earlier --output.
bool continues_a_job(const TrainOptions& options);

// What --init-from gives to load. Empty without it.
std::filesystem::path initial_state(const TrainOptions& options);

// From the job that this one goes on from, or else from the data.
DataSchema schema_for(const TrainOptions& options);

// Prints a finished job's summary. If there is data to evaluate, the saved model is scored on it.
void report_finished_job(const TrainOptions& options, const OutputFolder& output, Json summary);

// All that makes one job differ from another, which the cluster's shape does not.
Json job_identity(const TrainOptions& options, uint64_t data_fingerprint);

// The options that a job takes from the one in this output folder, unless it is given them.
std::vector<ConfigEntry> inherited_options(const std::string& folder);

// Throws if the options change what --init-from must keep.
void expect_same_model(const TrainOptions& options);

}  // namespace flotilla
