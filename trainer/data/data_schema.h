#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "flotilla/runtime/program.h"
#include "flotilla/trainer/data/data_files.h"

namespace flotilla {

enum class Loss { kLogistic, kSquared, kSoftmax };

// What stands between the cells of a row: one character, or several, as in "::".
struct Delimiter {
  // Stands for any number of spaces, as between columns that are aligned.
  static constexpr const char* kSpaces = "  ";

  // These conversions are implicit, so that either kind of literal makes a delimiter.
  Delimiter(char character) : text(1, character) {}
  Delimiter(const char* characters) : text(characters) {}
  Delimiter(std::string characters) : text(std::move(characters)) {}

  bool operator==(const Delimiter&) const = default;

  std::string text;
};

// Says how to find the columns of files that may not name them.
struct FileLayout {
  bool operator==(const FileLayout&) const = default;

  // The names of the columns, in the order in which the rows have them.
  std::vector<std::string> columns = {};

  // Says that the files have no header. A new schema then calls the columns c0, c1 and so on, and
  // an existing schema expects them in its own order.
  bool no_header = false;

  // By default the delimiter is whichever of the usual ones fits the rows.
  std::optional<Delimiter> delimiter = {};
};

// Tells DataSchema::infer what the columns mean. An option gives a column by its name or by a glob,
// in any letter case. The columns that no option gives are categories in a CSV file, and go by
// their types in a table or in JSON.
struct SchemaOptions {
  bool operator==(const SchemaOptions&) const = default;

  // csv, tsv, jsonl, parquet, arrow, criteo, libsvm, libfm, multislot or slot. By default it is
  // what the files' names say, or else csv.
  std::string format = {};
  // By default the label is the column called label or click. Several have commas between them.
  std::string label = {};
  std::vector<std::string> dense = {};         // The columns that hold numbers.
  std::vector<std::string> ignore = {};        // The columns to leave out.
  std::vector<std::string> multi_valued = {};  // The columns that hold lists of categories.

  Loss loss = Loss::kLogistic;

  // For kLogistic, the labels that are positive. If any is given, all other labels are negative.
  std::vector<std::string> positive = {};

  // For kSoftmax, the classes. By default they are all the labels that occur.
  std::vector<std::string> classes = {};

  FileLayout layout = {};
  std::string slots_file = {};  // For multislot, the path of Paddle's data-feed description.
  DataType dtype = kFloat32;
  std::vector<std::string> categorical =
      {};  // The columns that are categories, whatever their type.

  std::string weight = {};  // The column that says how much each row counts.
  // Each has the form A:B, and adds a slot with an id for each pair of those columns' values.
  std::vector<std::string> crosses = {};
};

// The variables that a schema's batches feed.
struct SchemaInputs {
  struct Slot {
    std::string column;
    Variable ids;  // Of shape [-1, 1], with any number of ids for each example.
    std::optional<Variable> values = {};  // The ids' weights, if the column has any.
    int generation = 0;                   // It is higher for a slot that a later day added.
  };

  // The label has the shape [-1, the number of labels]. It is 0 or 1 for kLogistic, a standardised
  // number for kSquared, and the int64 position of a class for kSoftmax.
  Variable label;

  // If a row has n numbers, this has the shape [-1, 2 n]. It holds each number and that number's
  // signed logarithm, both standardised.
  std::optional<Variable> dense = {};
  std::vector<Slot> slots = {};
  std::vector<Variable> all = {};  // Every variable except the label and the weight.

  std::optional<Variable> weight = {};       // Of shape [-1, 1], if the rows have weights.
  std::optional<Variable> buckets = {};      // Like a slot's ids, if the numbers have buckets.
  std::map<int, Variable> later_dense = {};  // Like `dense`, for each later generation of numbers.
};

// Describes how rows become batches: the format, the columns, and their roles and scaling.
// A schema never changes, so copies are cheap and any thread may use them.
class DataSchema {
 public:
  // Reads all the rows, to find the columns and their scaling. `files` may be
  // empty if the options alone decide the columns and the classes, and the schema then has no
  // scaling.
  static DataSchema infer(const DataFiles& files, const SchemaOptions& options);

  // Makes a schema as Paddle's use_var does. Each variable is one slot of "multislot" or "slot"
  // text, and is fed that slot's values unchanged.
  static DataSchema of_variables(const std::vector<Variable>& use_var,
                                 const std::string& format = "multislot");

  // `serialize` writes the schema as JSON, and `parse` reads that text or throws.
  static DataSchema parse(std::string_view text);
  std::string serialize() const;

  // Returns a copy for files whose layout differs from that of the files it was inferred from.
  DataSchema with_layout(const FileLayout& layout) const;

  // Declares the inputs of an inferred schema in the default main program.
  SchemaInputs add_inputs() const;

  Loss loss() const;
  DataType dtype() const;
  std::vector<std::string> classes() const;  // Empty unless the loss is kSoftmax.

  std::vector<std::string> labels() const;  // The names of the labels' columns.

  // For kSquared, the label y of this position in `labels` is fed as (y - mean) / deviation.
  double label_mean(int position = 0) const;
  double label_deviation(int position = 0) const;

 private:
  friend struct SchemaAccess;
  struct State;
  explicit DataSchema(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace flotilla
