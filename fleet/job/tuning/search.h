// Chooses a recipe and a number of epochs for small data, by trying several.
#pragma once

#include "flotilla/fleet/job/tuning/recipe.h"
#include "flotilla/trainer/data/rows/row_store.h"

namespace flotilla::job {

// With fewer rows than this, none is held out.
inline constexpr int64_t kFewestRowsToHoldOut = 100;

// Reads all the good rows of the listed data into memory.
RowStore load_rows(const TrainOptions& options, const DataSchema& schema);

// Reads the listed data into memory, and trains models on it on all of this machine's cores. The
// schema must be complete. The result depends on the rows and the options, and never on timing, the
// cores or the cluster. Throws if even the best trial has diverged.
proto::Search search_for_recipe(const TrainOptions& options, const DataSchema& schema);

// Throws the error of a job whose loss has run away.
[[noreturn]] void fail_diverged(const TrainOptions& options, double loss, double constant_loss);

}  // namespace flotilla::job
