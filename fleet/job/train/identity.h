// Tells whether two runs are the same job, and what one job takes over from another.
#pragma once

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/train.h"
#include "flotilla/proto/job.pb.h"

namespace flotilla::job {

// Hashes of the files that a job reads.
struct DataHashes {
  uint64_t sample = 0;    // From fingerprint_of, which is quick.
  uint64_t contents = 0;  // The other two are from hash_contents.
  uint64_t eval_contents = 0;
};

// Returns the job's options as job.json has them, with a sample of the data.
Json job_settings(const TrainOptions& options, uint64_t data_sample);

// Returns the contents of job.json: everything that makes one job differ from another. The shape of
// the cluster is no part of it.
Json job_identity(const TrainOptions& options, const proto::TrainingPlan& plan,
                  const DataHashes& hashes);

// Returns that identity without the help of other trainers, by reading all the listed data.
Json read_identity(const TrainOptions& options, const proto::TrainingPlan& plan);

// Returns the id of a job that was given none. Processes that differ in where they write, or in the
// paths of their data, are of different jobs.
std::string default_job_id(const TrainOptions& options);

// Lists the files of `data` and `eval_data`, once. A later change to any of them is an error.
void list_data(TrainOptions& options);

// Returns the recipe in a job.json. A job of an early release has none.
std::optional<proto::Recipe> recipe_of(const Json& job);

// Throws kConfiguration if the options change what a job must keep of the one in `init_from`.
void expect_same_model(const TrainOptions& options);

// Returns the summary of a job that was finished before this run. If the options give held-out
// data, the saved model is first scored on it, and summary.json is updated. So it is if a launcher
// has restarted the job since.
TrainSummary refresh_finished_job(const TrainOptions& options, const Json& identity, int trainers,
                                  const std::stop_token& stop);

}  // namespace flotilla::job
