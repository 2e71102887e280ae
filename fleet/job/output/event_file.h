// Turns a job's history into the events that TensorBoard plots.
#pragma once

#include "flotilla/fleet/job/records/text.h"

namespace flotilla::job {

// TensorBoard reads the files whose names have "tfevents" in them.
inline constexpr const char* kEventFile = "events.out.tfevents.flotilla";

// Returns the bytes with which such a file starts.
std::string event_file_head();

// Returns the bytes for one line of metrics.jsonl. Their step is the number of examples so far.
std::string event_bytes(const Json& record);

}  // namespace flotilla::job
