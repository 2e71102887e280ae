#pragma once

#include <memory>

#include "flotilla/fleet/tools.h"
#include "flotilla/trainer/data/tables/table_library.h"

namespace flotilla::job {

// Throws kConfiguration if the output is one of the files, whose paths must have been expanded.
void refuse_to_replace_data(const DataFiles& files, const std::string& output);

// Throws kConfiguration unless the file may be written, and its name says a format for scores.
void check_score_file(const ScoreFileOptions& output);

// Returns a writer of Parquet or of CSV, as the name says. The file appears at `finish`.
std::unique_ptr<TableWriter> open_score_file(const std::string& path,
                                             const TableWriter::Layout& layout);

}  // namespace flotilla::job
