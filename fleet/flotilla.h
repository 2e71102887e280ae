// All of Flotilla's public API.
#pragma once

// IWYU pragma: begin_exports
#include "flotilla/fleet/distribute_transpiler.h"
#include "flotilla/fleet/fleet.h"
#include "flotilla/fleet/metrics.h"
#include "flotilla/fleet/table_client.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/fleet/train.h"
#include "flotilla/ops/layers.h"
#include "flotilla/ops/optimizer.h"
#include "flotilla/runtime/backward.h"
#include "flotilla/runtime/cancellation_guard.h"
#include "flotilla/runtime/custom_op.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/error.h"
#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/log_level.h"
#include "flotilla/runtime/parallel_executor.h"
#include "flotilla/runtime/profiler.h"
#include "flotilla/trainer/inference_model.h"
#include "flotilla/trainer/persistables.h"
#include "flotilla/trainer/predictor.h"
#include "flotilla/trainer/train_from_dataset.h"
// IWYU pragma: end_exports
