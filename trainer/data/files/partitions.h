// Hive and Spark keep a column's value in the name of a folder, as in logs/day=3/part-0.parquet.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "flotilla/trainer/data/data_files.h"

namespace flotilla {

struct PartitionValue {
  std::string column;
  std::string text;  // It is empty for a missing value.
};

// Returns the values that the path's folders give, from the outermost in.
std::vector<PartitionValue> partition_values(const std::string& path);

// Returns the columns that the folders give to all the listed files. A folder that the user named,
// or one above it, gives a column only if the files differ in it.
std::vector<std::string> partition_columns(const DataFiles& files);

}  // namespace flotilla
