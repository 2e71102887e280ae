// What commands print on standard output.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "flotilla/trainer/metrics.h"

namespace flotilla {

using Json = nlohmann::ordered_json;

// Throws if the text cannot be written, as on a full disk.
void print_result(std::string_view text);

std::string json_text(const Json& json);

// A metric that the rows do not define is null.
Json metrics_json(BinaryMetrics& metrics);

}  // namespace flotilla
