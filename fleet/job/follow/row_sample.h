// Labelled rows on which versions of a model are compared.
#pragma once

#include <string>
#include <vector>

#include "flotilla/trainer/data/rows/row_parser.h"
#include "flotilla/trainer/data/schema/drift.h"

namespace flotilla::job {

struct RowSample {
  std::string source;  // What a message calls the rows.
  std::vector<Row> rows = {};
  bool is_held_out = false;  // Whether no version will ever be trained on them.
  // If training has had them already, this is the model's loss on their file from before that.
  std::optional<double> loss_before = {};
};

// Returns the first rows of the files.
RowSample sample_first_rows(const DataFiles& files, const DataSchema& schema, int64_t max_bad_rows,
                            bool is_held_out);

// Reads all the rows, and returns some from all over the files. Throws if the rows could not be
// trained on: if too many are bad, or none is good, or the check refuses their columns.
RowSample check_and_sample(const DataFiles& files, const DataSchema& schema, int64_t max_bad_rows,
                           const DriftCheck& drift);

}  // namespace flotilla::job
