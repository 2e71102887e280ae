// Which GPUs the environment offers. Nothing here asks the driver.
#pragma once

#include <string>
#include <vector>

#include "flotilla/runtime/base/environment.h"

namespace flotilla {

inline constexpr const char* kSelectedGpusVariable = "FLAGS_selected_gpus";

// One or more ids with commas between them. `name` stands for the list in a message.
std::vector<int> parse_gpu_list(std::string_view name, const std::string& list);

// Those in FLAGS_selected_gpus, if it is set.
std::vector<int> selected_gpus();

// How many CUDA_VISIBLE_DEVICES shows, if it is set.
std::optional<int> visible_gpu_count();

}  // namespace flotilla
