// Looks for columns whose roles are probably not what the user meant.
#pragma once

#include "flotilla/trainer/data/schema_factory/survey.h"

namespace flotilla {

// Throws if a glob in --dense, such as I*, has also taken a column that identifies the rows. Such a
// number can give the label away in training, and means nothing afterwards.
void refuse_row_numbers_taken_by_glob(const Schema& schema, const SchemaOptions& options,
                                      const Survey& survey);

void log_what_globs_took(const Schema& schema, const SchemaOptions& options);

// Warns of categories that look like amounts, or that never repeat, in the files' first rows.
void warn_of_odd_categories(const Schema& schema, const DataFiles& files);

}  // namespace flotilla
