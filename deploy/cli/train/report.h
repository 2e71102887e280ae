#pragma once

#include "flotilla/deploy/cli/results.h"
#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

struct ReportSubject {
  Json job;
  DataSchema schema;
  DataFiles data;
  DataFiles eval_data;
};

// One page that needs no script and no other file. `records` are those of metrics.jsonl.
std::string report_html(const ReportSubject& subject, const std::vector<Json>& records);

}  // namespace flotilla
