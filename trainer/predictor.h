#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

// A model that is saved with its DataSchema under this key of its metadata can score raw rows.
// Its one target must give probabilities, or for the squared loss a number in the label's own
// units.
inline constexpr const char* kSchemaKey = "schema";

struct Prediction {
  double value = 0;        // The positive class's probability, the number, or that of `label`.
  std::string label = {};  // These two are for the softmax loss. The likeliest class,
  std::vector<double> probabilities = {};  // and each of the schema's classes.
  // With several labels, and for a model of Paddle's, `probabilities` has all of the row's outputs,
  // and `value` the first.
};

// Scores raw rows with the same bits as `flotilla predict`, however they are grouped. Any number of
// threads may use one Predictor, or its copies, at once; they share one copy of the model.
class Predictor {
 public:
  // `folder` is the output folder of `flotilla train`, or holds a model. Rows have the columns that
  // training had, in that order and with or without the label, unless `layout` names others.
  explicit Predictor(const std::filesystem::path& folder, const FileLayout& layout = {});

  const DataSchema& schema() const;

  // One prediction for each row, of which none is a header. A bad row is an Error that names it.
  std::vector<Prediction> predict(const std::vector<std::string>& rows) const;
  Prediction predict_row(const std::string& row) const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace flotilla
