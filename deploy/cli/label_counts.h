#pragma once

#include <map>
#include <string>

#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

// Under --positive any other label is taken for negative, so the user is shown what there was.
// `source` is such as "--data".
void log_label_counts(const DataSchema& schema, const std::map<std::string, int64_t>& counts,
                      const std::string& source);

}  // namespace flotilla
