#pragma once

#include <nlohmann/json.hpp>

namespace flotilla {

// It keeps keys in the order in which the command wrote them.
using Json = nlohmann::ordered_json;

}  // namespace flotilla
