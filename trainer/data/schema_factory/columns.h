#pragma once

#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {

// Returns a schema of this version that has the columns of listed files, with their roles and
// widths. No column has the label's role yet, and there is no scaling. The options must name a
// format.
Schema find_columns(const DataFiles& files, const SchemaOptions& options, int version);

// Returns whether one of the patterns names the column, for each of the schema's columns.
std::vector<bool> columns_named_in(const Schema& schema, const std::vector<std::string>& patterns);

}  // namespace flotilla
