#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "flotilla/runtime/program.h"
#include "flotilla/trainer/data/data_files.h"

namespace flotilla {

enum class Loss { kLogistic, kSquared, kSoftmax };

// How to find the columns of files that may not name them.
struct FileLayout {
  std::vector<std::string> columns = {};  // Their names, in order.
  bool no_header = false;              // They are c0, c1, ..., or for a known schema, in its order.
  std::optional<char> delimiter = {};  // By default, whichever of , ; | and tab fits.
};

// A column is given by its name or a glob, in any letter case. Those not given are categorical.
struct SchemaOptions {
  std::string format = "csv";  // csv, tsv, criteo, libsvm, libfm, multislot or slot.
  std::string label = {};      // By default the column called label or click.
  std::vector<std::string> dense = {};
  std::vector<std::string> ignore = {};
  std::vector<std::string> multi_valued = {};  // Their cells have | between categories.

  Loss loss = Loss::kLogistic;
  std::vector<std::string> positive = {};  // For kLogistic. All other labels are then negative.
  std::vector<std::string> classes = {};   // For kSoftmax. By default those in the sample.

  FileLayout layout = {};
  std::string slots_file = {};  // For multislot: Paddle's data-feed description.
  DataType dtype = kFloat32;
};

// The variables that a schema's batches feed.
struct SchemaInputs {
  struct Slot {
    std::string column;
    Variable ids;                         // [-1, 1], with any number of rows for each example.
    std::optional<Variable> values = {};  // The ids' weights, if they have any.
  };

  // [-1, 1]: 0 or 1, a standardised number, or for kSoftmax the int64 position of a class.
  Variable label;

  // [-1, 2 n]: for each number, it and its logarithm, both standardised.
  std::optional<Variable> dense = {};
  std::vector<Slot> slots = {};
  std::vector<Variable> all = {};  // All but the label.
};

// How rows of text become batches. It never changes, and copies are cheap.
class DataSchema {
 public:
  // Finds the columns, and estimates scaling from the first 100,000 rows. With no files, it gives a
  // schema with no scaling, if the options alone settle the columns and classes.
  static DataSchema infer(const DataFiles& files, const SchemaOptions& options);

  // As Paddle's use_var: each variable is a slot of "multislot" or "slot" text, and is fed as it
  // is.
  static DataSchema of_variables(const std::vector<Variable>& use_var,
                                 const std::string& format = "multislot");

  // The stored form is JSON.
  static DataSchema parse(std::string_view text);
  std::string serialize() const;

  // For files that are laid out otherwise than those it was inferred from.
  DataSchema with_layout(const FileLayout& layout) const;

  // Declares the inputs of an inferred schema in the default main program.
  SchemaInputs add_inputs() const;

  Loss loss() const;
  DataType dtype() const;
  std::vector<std::string> classes() const;  // For kSoftmax.

  // For kSquared, a label y is fed as (y - mean) / deviation.
  double label_mean() const;
  double label_deviation() const;

 private:
  friend struct SchemaAccess;
  struct State;
  explicit DataSchema(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace flotilla
