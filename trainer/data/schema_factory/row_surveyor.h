#pragma once

#include <map>

#include "flotilla/runtime/tensor/host_memory.h"
#include "flotilla/trainer/data/rows/row_parser.h"
#include "flotilla/trainer/data/schema/count_tally.h"
#include "flotilla/trainer/data/schema_factory/survey.h"

namespace flotilla {

// Parses some rows of one file, and adds them up. Each thread of a survey has one for each file.
// The plan, the options and the format must outlive it.
class alignas(kCacheLineBytes) RowSurveyor {
 public:
  RowSurveyor(const ReadingPlan& plan, const SurveyOptions& options, Format& format);
  RowSurveyor(const RowSurveyor&) = delete;
  RowSurveyor& operator=(const RowSurveyor&) = delete;

  // Throws if the row is bad, unless the options skip such rows.
  void add(const RowText& text);

  int64_t good_rows() const { return survey_.rows; }
  int64_t bad_rows() const { return survey_.bad_rows; }

  // These two describe the first bad row.
  int64_t first_bad_line() const { return first_bad_line_; }
  const std::string& first_error() const { return survey_.first_error; }

  proto::RowSurvey message() const;

 private:
  double read_label(std::string_view text);

  const ReadingPlan& plan_;
  const SurveyOptions& options_;
  Format& format_;
  RowParser parser_;
  LabelReader labels_;
  RowProfiler profiler_;
  Survey survey_;      // The profiler has what it says of the columns.
  CountTally counts_;  // The survey's moments lack these numbers.
  bool has_values_;
  int64_t first_bad_line_ = INT64_MAX;
  Row row_;
  // The labels that the survey has been given, with 1 for those that are named as positive.
  std::map<std::string, double, std::less<>> spellings_;
};

}  // namespace flotilla
