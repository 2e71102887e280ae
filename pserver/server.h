#pragma once

#include "flotilla/pserver/job.h"
#include "flotilla/pserver/parameter_store.h"

namespace flotilla {

// Serves `store` as the job's server of this index, until every trainer has stopped. If the job
// cannot go on, it tells the trainers why and throws.
void serve(const Job& job, int index, ParameterStore& store, const Cancellation& cancellation);

}  // namespace flotilla
