// Puts a job's view into words, for `flotilla status` and the report.
#pragma once

#include <string>
#include <vector>

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/proto/membership.pb.h"

namespace flotilla::job {

// Returns a row for each member, with its name and what it holds.
std::vector<std::vector<std::string>> member_rows(const proto::View& view);

// Returns a sentence that counts the losses and the moves.
std::string recoveries_text(const proto::View& view);

// Returns the latest changes, with the oldest first.
std::vector<std::string> event_lines(const proto::View& view);

Json view_json(const proto::View& view);

}  // namespace flotilla::job
