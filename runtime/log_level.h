#pragma once

#include <string_view>

namespace flotilla {

// Sets how much the whole process logs to standard error: "trace" (each op as it runs), "debug",
// "info", "warning", "error" or "off". Until it is called, FLOTILLA_LOG_LEVEL or "info" applies.
void set_log_level(std::string_view level);

}  // namespace flotilla
