#pragma once

#include <functional>

#include "flotilla/fleet/fleet.h"
#include "flotilla/fleet/job/records/text.h"
#include "flotilla/proto/job.pb.h"
#include "flotilla/proto/membership.pb.h"
#include "flotilla/trainer/data/data_schema.h"

namespace flotilla::job {

// The job that a report describes.
struct ReportSubject {
  Json job;  // The contents of job.json.
  DataSchema schema;
  DataFiles data;
  DataFiles eval_data;
  bool is_held_out = true;
  proto::Search search = {};  // It has no trials if the job made no search.
  // Returns the job's newest view. It is empty if the job keeps no views.
  std::function<proto::View()> view = {};
};

// Returns such a function for a trainer or a slice that has joined its job.
std::function<proto::View()> view_source(Fleet& fleet);

// Returns one page that needs no script and no other file. `records` are the lines of
// metrics.jsonl. `kept` is the record of the model that the job leaves, or null while it trains.
std::string report_html(const ReportSubject& subject, const std::vector<Json>& records,
                        const proto::EpochRecord* kept);

// Returns the page with or without a notice at its top, which says that the folder's last run has
// not finished. A page that is not a report stays as it is.
std::string with_unfinished_notice(std::string page, bool is_shown);

}  // namespace flotilla::job
