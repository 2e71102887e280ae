#pragma once

#include "flotilla/fleet/train.h"

namespace flotilla::job {

// Does the part of check_options that needs neither `data` nor `output`.
void check_settings(const TrainOptions& options);

}  // namespace flotilla::job
