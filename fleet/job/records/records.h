// Converts a job's records between their public types, their messages and the JSON of its files.
// Reading JSON never fails: a field that is missing or damaged keeps its default.
#pragma once

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/train.h"
#include "flotilla/proto/job.pb.h"

namespace flotilla::job {

using TableSizes = std::map<std::string, int64_t>;

Json metrics_json(const Metrics& metrics);
Metrics metrics_from_json(const Json& json);

// These read and set the record's `eval` and `tables`.
std::optional<Metrics> metrics_of(const proto::EpochRecord& record);
void set_metrics(proto::EpochRecord& record, const Metrics& metrics);
TableSizes table_sizes_of(const proto::EpochRecord& record);
void set_table_sizes(proto::EpochRecord& record, const TableSizes& sizes);

Json epoch_json(const proto::EpochRecord& record);
proto::EpochRecord epoch_from_json(const Json& json);

TrainSummary summary_from_json(const Json& json);

}  // namespace flotilla::job
