#pragma once

#include "flotilla/fleet/tools.h"

namespace flotilla::job {

// A model keeps only the hashes of its categories, so this finds their texts in `options.data`. It
// writes each with its vector to a Parquet file, and returns that file's path.
std::string export_category_vectors(const ExportOptions& options);

}  // namespace flotilla::job
