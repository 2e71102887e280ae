// Describes columns and labels for people to read.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "flotilla/trainer/data/data_schema.h"

namespace flotilla::job {

// Returns each column's name, unescaped, and what the column is read as.
std::vector<std::pair<std::string, std::string>> describe_columns(const DataSchema& schema);

// Logs how many rows have each label, if the schema lists the positive labels. Any other label then
// counts as negative, so a misspelt one would go unnoticed. `source` is an option such as "--data".
void log_label_counts(const DataSchema& schema, const std::map<std::string, int64_t>& counts,
                      const std::string& source);

}  // namespace flotilla::job
