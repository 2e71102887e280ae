#pragma once

#include <memory>

#include "flotilla/trainer/data/formats/csv_header.h"

namespace flotilla {

// Makes a reader of rows whose cells have a delimiter between them. The formats csv, tsv and criteo
// share it.
std::unique_ptr<Format> make_csv_reader(const ReadingPlan& plan, QuotedLineBreaks line_breaks);

}  // namespace flotilla
