// Passes rows between trainers, so that a pipe command runs once for each file of a job.
#pragma once

#include "flotilla/trainer/data/rows/spooled_rows.h"

namespace flotilla {

// Each trainer sends the rows of the files that it has counted to the trainers whose shares they
// are, and all must call this together. `is_striped` says which kind of share this trainer takes.
//
// Returns this trainer's share, or null if it reads the files itself. It does so if it has the
// command's output for them all, if it has rejoined the job since the exchange began, or if a
// trainer that was to send it rows has been lost.
std::unique_ptr<SpooledRows> exchange_piped_rows(const std::shared_ptr<FileOpener>& opener,
                                                 const RowIndex& index, bool is_striped,
                                                 TrainerGroup& trainers);

}  // namespace flotilla
