// DataSchema::infer in two steps, so that a cluster can build its programs from the first, and then
// share the work of the second.
#pragma once

#include "flotilla/trainer/data/schema_factory/survey.h"

namespace flotilla {

// Returns a schema that has the inputs of the final one. It reads only the first rows of listed
// files, unless the inputs depend on them all, as slots and classes do. The options must name a
// format. A schema of version 0 is final at once.
DataSchema draft_schema(const DataFiles& files, const SchemaOptions& options,
                        int version = kSchemaVersion);

// Returns the final schema, whose scaling and profiles come from all the rows.
DataSchema complete_schema(const DataSchema& draft, const DataFiles& files,
                           const SchemaOptions& options, const SurveyOptions& how = {});

// Returns a copy of a trained schema whose profiles are those of other files.
DataSchema with_profiles_of(const DataSchema& trained, const DataFiles& files, SurveyOptions how);

// Surveys the files, and gives the schema the lists that they turn out to have.
Survey survey_and_find_lists(const DataFiles& files, const SchemaOptions& options,
                             const SurveyOptions& how, Schema& schema, int first_column = 0);

}  // namespace flotilla
