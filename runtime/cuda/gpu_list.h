// Which GPUs the environment offers. Nothing here asks the driver.
#pragma once

#include <string>
#include <vector>

#include "flotilla/runtime/base/environment.h"

namespace flotilla {

inline constexpr const char* kSelectedGpusVariable = "FLAGS_selected_gpus";

// Parses one or more GPU numbers with commas between them, or throws kConfiguration. `name` is the
// option or variable that gave the list, for the message.
std::vector<int> parse_gpu_list(std::string_view name, const std::string& list);

// Returns the GPUs in FLAGS_selected_gpus, or an empty list if that is unset.
std::vector<int> selected_gpus();

// Returns how many GPUs CUDA_VISIBLE_DEVICES shows, or nothing if that is unset.
std::optional<int> visible_gpu_count();

}  // namespace flotilla
