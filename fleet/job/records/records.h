// Converts a job's records between their public types, their messages and the JSON of its files.
// Reading JSON never fails: a field that is missing or damaged keeps its default.
#pragma once

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/train.h"
#include "flotilla/proto/job.pb.h"

namespace flotilla::job {

using TableSizes = std::map<std::string, int64_t>;

// One of the numbers of Metrics. Its key is also the name of its field in HeldOutMetrics.
struct MetricField {
  const char* key;
  std::optional<double> Metrics::* member;
  std::vector<Loss> losses;  // Their JSON has the key even if there is no value.
};

const std::vector<MetricField>& metric_fields();

Json metrics_json(const Metrics& metrics);
Metrics metrics_from_json(const Json& json);

Metrics metrics_from(const proto::HeldOutMetrics& stored);
proto::HeldOutMetrics metrics_message(const Metrics& metrics);

// These read and set the record's `eval` and `tables`.
std::optional<Metrics> metrics_of(const proto::EpochRecord& record);
void set_metrics(proto::EpochRecord& record, const Metrics& metrics);
TableSizes table_sizes_of(const proto::EpochRecord& record);
void set_table_sizes(proto::EpochRecord& record, const TableSizes& sizes);

Json epoch_json(const proto::EpochRecord& record);
proto::EpochRecord epoch_from_json(const Json& json);

Json message_json(const google::protobuf::Message& message);

// Returns false, and leaves the message empty, unless the JSON is that of such a message.
bool read_message(const Json& json, google::protobuf::Message& message);

TrainSummary summary_from_json(const Json& json);

}  // namespace flotilla::job
