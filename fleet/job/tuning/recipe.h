// What a recipe and a job's options together mean for the model and the optimizer.
#pragma once

#include "flotilla/fleet/train.h"
#include "flotilla/ops/optimizer.h"
#include "flotilla/proto/job.pb.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/trainer/models/objective.h"

namespace flotilla::job {

using proto::Recipe;

inline constexpr int64_t kUsualBatchSize = 256;

// Returns what the tables' rates are multiplied by, for the number of ids in the schema's rows.
double rate_for_width(const DataSchema& schema);

// Returns the recipe for a job that makes no search. It suits one pass over many rows.
Recipe usual_recipe(const TrainOptions& options, const DataSchema& schema);

// Returns the recipe of jobs from before there were recipes.
Recipe early_recipe(const TrainOptions& options);

// Undoes whatever of a recipe would change the meaning of an option that is given.
Recipe within_options(Recipe recipe, const TrainOptions& options, const DataSchema& schema);

// Returns the schema with buckets or without, as the recipe says.
DataSchema with_buckets_of(const Recipe& recipe, const DataSchema& schema);

std::vector<std::string> optimizer_names();
double learning_rate_for(const TrainOptions& options);
ModelOptions model_options_for(const TrainOptions& options, const Recipe& recipe);
int64_t batch_size_for(const TrainOptions& options, const Recipe& recipe, int trainers);
Optimizer optimizer_for(const TrainOptions& options, const Recipe& recipe, int trainers);

// Returns what a step's gradients are multiplied by, once this share of its epoch is done.
double step_factor_for(const Recipe& recipe, double progress);

struct TrainingModel {
  ReadyModel network;
  Objective objective;
};

// Adds the model and its objective to the default programs, and seeds them.
TrainingModel build_training_model(const DataSchema& schema, const TrainOptions& options,
                                   const Recipe& recipe, int trainers);

// Keeps a model apart from whatever else the calling thread has built.
struct PrivateDefaults {
  ProgramGuard programs{Program(), Program()};
  ScopeGuard scope{Scope()};
  UniqueNameGuard names;
};

}  // namespace flotilla::job
