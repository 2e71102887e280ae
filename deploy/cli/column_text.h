#pragma once

#include <string>
#include <vector>

#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

// For each column, its name as it is and what it is read as, for people.
std::vector<std::pair<std::string, std::string>> describe_columns(const DataSchema& schema);

}  // namespace flotilla
