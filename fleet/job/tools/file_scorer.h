#pragma once

#include "flotilla/fleet/tools.h"
#include "flotilla/trainer/data/rows/bad_rows.h"
#include "flotilla/trainer/data/schema/drift.h"
#include "flotilla/trainer/scoring/scoring_pipeline.h"

namespace flotilla::job {

// Scores the rows of some files with a saved model, and refuses columns that have drifted.
class FileScorer {
 public:
  using Use = ScoringPipeline::Use;

  FileScorer(const ScoreOptions& options, bool labelled);

  const TrainedModel& model() const { return model_; }
  const DataSchema& schema() const { return model_.schema; }
  const LabelReader& labels() const { return parser_.labels(); }
  int64_t bad_rows() const { return bad_rows_.count(); }
  std::vector<std::string> kept_names() const;

  // Calls `use` on each row in order, and then throws if there was none or if a column has drifted.
  void run(const std::stop_token& stop, const Use& use);

  // Does the same, but checks the rows before the first call. Of data that can be read only once,
  // it checks the first rows then, and all of them at the end. `use` may rely only on a row's
  // `kept`.
  void check_and_run(const std::stop_token& stop, const Use& use);

 private:
  // Takes a row and whether it is good. It may move from the row.
  using UseRow = std::function<void(Row&, bool)>;

  void check_all_rows(const std::stop_token& stop);
  void read(const std::stop_token& stop, RowParser& parser, BadRows& bad_rows, const UseRow& use);

  DataFiles files_;
  TrainedModel model_;
  ReadingPlan plan_;
  DriftCheck drift_;
  int64_t max_bad_rows_;
  RowParser parser_{plan_};
  BadRows bad_rows_{max_bad_rows_};
};

}  // namespace flotilla::job
