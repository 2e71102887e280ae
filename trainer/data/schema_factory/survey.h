// The pass that counts the rows. It also learns their scaling, their classes and their profiles.
#pragma once

#include <map>

#include "flotilla/trainer/data/rows/row_profiler.h"
#include "flotilla/trainer/data/schema/drift.h"
#include "flotilla/trainer/data/schema/value_sizes.h"
#include "flotilla/trainer/data/schema_factory/moments.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

inline constexpr size_t kMaxClasses = 10'000;

struct SurveyOptions {
  // If it is not null, all its trainers must make the survey together. Each reads some of the
  // files or row groups, or with `is_sharded` all of its own.
  TrainerGroup* group = nullptr;
  bool is_sharded = false;

  // Bad rows are left out. Without `skips_bad_rows` the first is thrown, as it is if no row is
  // good.
  bool skips_bad_rows = true;
  bool insists_on_format = true;      // See ReadingPlan.
  bool keeps_decoded_copies = false;  // See FileOpener.
  bool scales_values = false;         // Whether the schema is to get its ValueSizes.
  bool is_quiet = false;              // Whether completing a schema logs nothing.
  int64_t most_rows = INT64_MAX;      // How many good rows to read.
  size_t sample_size = kStoredSampleSize;
  int threads = 0;  // By default they suit the machine. The result does not depend on them.

  const DriftCheck* drift = nullptr;  // If it is not null, it checks each file.
};

// What some rows are like.
struct Survey {
  Survey(const Schema& schema, size_t sample_size);

  void merge(const proto::RowSurvey& other);
  proto::RowSurvey message() const;
  std::vector<ColumnProfile> profiles() const;

  // Notes a label's spelling. Of several for one label, the first in byte order is kept.
  void add_label(const std::string& text);

  int64_t rows = 0;
  int64_t values = 0;
  std::vector<Moments> numbers;  // For each number of a row, its own and then its logarithm's.
  std::vector<Moments> label;    // For each label, its own and then its product with the weight.
  Moments weight;
  std::vector<Moments> class_weights;         // It is empty unless the schema has its classes.
  std::map<int, ValueSizes> value_sizes;      // For each column that has ids with values.
  std::map<std::string, std::string> labels;  // The spelling of each key.
  std::vector<ColumnProfiler> columns;
  std::vector<proto::RowSurvey::ListSigns> lists;

  // These two cover only the rows that this process read, and only if it has no group.
  int64_t bad_rows = 0;
  std::string first_error;
};

// Reads listed files by a schema that need not have its scaling yet, nor its classes. Their listing
// then has the index of each file that was read to its end.
Survey survey_files(const DataFiles& files, const Schema& schema, const SurveyOptions& options);

}  // namespace flotilla
