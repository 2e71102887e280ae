// How a variable's value for a whole batch follows from its values for the batch's pieces. Threads
// and sync trainers need this to give what one process would on the joined batches.
#pragma once

#include <map>
#include <string>

namespace flotilla {

enum class BatchDependence {
  kNone,   // It does not depend on the examples.
  kRows,   // The pieces' rows are joined.
  kSum,    // The pieces' values are added up.
  kMean,   // They are averaged, weighted by their rows.
  kOther,  // It cannot be put together from them, as when examples are compared with each other.
};

// It has an entry for each variable of a block.
using BatchDependences = std::map<std::string, BatchDependence, std::less<>>;

}  // namespace flotilla
