// Lets all the slices of a following job read the same rows of the file under way.
#pragma once

#include "flotilla/fleet/train.h"
#include "flotilla/proto/job.pb.h"

namespace flotilla::job {

using SharedFile = proto::ResumeState::SharedFile;

// Describes the file that trainer 0 has checked. `checked` has only that file.
SharedFile describe_shared_file(const TrainOptions& options, const std::string& name,
                                const DataFiles& checked);

// Returns the file, ready to be read. Its readers refuse any other output of a pipe command than
// the one that was checked. With `checked`, the command need not run again.
DataFiles open_shared_file(const TrainOptions& options, const SharedFile& file,
                           const DataFiles& checked);

// These throw kPeerLost, since a restart finds a file that has moved, gives up one that has
// changed, and shares the output of one new run of the command.
void expect_same_file(const TrainOptions& options, const SharedFile& file);
void expect_same_output(const SharedFile& file, const DataFiles& opened);

}  // namespace flotilla::job
