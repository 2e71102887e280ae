#pragma once

#include "flotilla/fleet/job/train/trainer.h"

namespace flotilla::job {

// Does one trainer's part of a job that follows a folder: it scores each new file, and then trains
// on it. Trainer 0 also finds the files, and publishes the model. The job's schema is complete, and
// its data is not listed.
[[noreturn]] void follow_folder(const TrainerJob& job, Fleet& fleet);

}  // namespace flotilla::job
