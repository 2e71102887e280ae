// What a job's options stand for, once their defaults are filled in.
#pragma once

#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Returns whether the options leave it to held-out training rows to say when to stop.
bool holds_rows_out(const TrainOptions& options);

inline bool publishes(const TrainOptions& options) {
  return options.follow || options.publish_every;
}
double publishing_interval_for(const TrainOptions& options);

CheckpointOptions checkpoint_options_for(const TrainOptions& options);

// Returns where a trainer computes. An empty list stands for CPU threads.
std::vector<Place> places_for(const TrainOptions& options);

// Returns whether `init_from` is an earlier job's output folder. Parameters that Paddle saved come
// with no schema and no options.
bool continues_a_job(const TrainOptions& options);

// Returns the folder of the values that `init_from` gives, or an empty path if there is none.
std::filesystem::path initial_state(const TrainOptions& options);

// Returns the options that score a saved model on the job's evaluation data.
ScoreOptions eval_options_for(const TrainOptions& options, const std::filesystem::path& model);

// Returns the options with the format that the files' names say, unless they have one.
TrainOptions with_format(TrainOptions options);

// Returns how often the launcher of this process has restarted the job, or 0 if it has none.
int64_t restarts_by_launcher();

}  // namespace flotilla::job
