// The names of the variables that the library derives from others. Each has an "@", which keeps it
// apart from the names that layers make.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace flotilla {

// The next two are stored in programs, and users see them, so they never change.

// Names the gradient of a variable, or the slot that holds the gradient of a slot.
std::string gradient_name(std::string_view name);

// Names one term of the gradient of a variable that several ops read.
std::string gradient_term_name(std::string_view name, size_t term);

// The rest exist only in an executor's private copy of a block.

// Names the variable that holds what the caller fed for `name`, before the feed op has checked it.
std::string feed_source_name(std::string_view name);

// Names the variable that receives the fetch at this position of the fetch list.
std::string fetch_target_name(size_t position);

// These name the copy of a variable that is made for the ops on the host, or on the device.
std::string host_copy_name(std::string_view name);
std::string device_copy_name(std::string_view name);

// Names the variable that receives one place's value of `name` in a ParallelExecutor.
std::string place_result_name(std::string_view name);

// Names the one number that shows whether all elements of `name` are finite.
std::string non_finite_summary_name(std::string_view name);

}  // namespace flotilla
