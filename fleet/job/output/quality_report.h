// The part of the report that says whether the model is good, and why.
#pragma once

#include "flotilla/fleet/job/output/report.h"

namespace flotilla::job {

// Takes what `report_html` does.
std::string quality_html(const ReportSubject& subject, const std::vector<Json>& records,
                         const proto::EpochRecord* kept);

}  // namespace flotilla::job
