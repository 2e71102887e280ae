#pragma once

#include "flotilla/ops/optimizers/optimizer_spec.h"
