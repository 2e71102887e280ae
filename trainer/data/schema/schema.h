// The schema as the library's own code sees it: the message behind a DataSchema, and the rules for
// its columns' names and roles.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "flotilla/proto/schema.pb.h"
#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

using Schema = proto::DataSchema;
using Column = Schema::Column;

inline constexpr int kMaxColumns = 20'000;
inline constexpr int kMaxColumnWidth = 1 << 20;

// The value of Schema::version in a new schema.
inline constexpr int kSchemaVersion = 1;

// The names under which a batch feeds its tensors. Saved models have inputs of these names.
inline constexpr const char* kDenseFeed = "dense";
inline constexpr const char* kLabelFeed = "label";
inline constexpr const char* kWeightFeed = "weight";
inline constexpr const char* kBucketsFeed = "buckets";
std::string cross_feed(const Schema& schema, const Schema::Cross& cross);
std::string dense_feed(int generation);
std::string ids_feed(const Column& column);
std::string values_feed(const Column& column);

// Converts between the public DataSchema and its message.
struct SchemaAccess {
  // Throws if the columns or the label are malformed. The caller must have checked the format.
  static DataSchema make(Schema schema);

  // The result is valid for as long as `schema` or a copy of it exists.
  static const Schema& of(const DataSchema& schema);
};

// Returns the form in which names are compared. Letter case does not matter, and a space, a dash
// and an underscore are alike. Saved models depend on this form, because it seeds category hashes.
std::string column_key(std::string_view name);

// Finds a schema's columns by the names that a file gives them. The schema need not outlive it.
class ColumnsByName {
 public:
  static constexpr int kNone = -1;

  explicit ColumnsByName(const Schema& schema);

  // Returns the column's position, or kNone.
  int find(std::string_view name) const;
  void add(std::string_view name, int position);

 private:
  std::unordered_map<std::string, int> by_key_;
};

// Appends a column of width 1. Throws if the name is not UTF-8, or if there are too many columns.
Column& add_column(Schema& schema, std::string_view name, Column::Role role);

// Throws if two columns have the same key.
void expect_distinct_names(const Schema& schema);

// Returns the position of the column whose name is `pattern`. If no column has that name, returns
// the positions of all columns that `pattern` matches as a glob.
std::vector<int> columns_matching(const Schema& schema, const std::string& pattern);

// Does the same, but finds a name at once, which matters if there are thousands of them.
std::vector<int> columns_matching(const Schema& schema, const ColumnsByName& columns,
                                  const std::string& pattern);

// Returns the position of the first label. A schema that was made from variables has none.
std::optional<int> label_column(const Schema& schema);

std::vector<int> label_columns(const Schema& schema);

// Returns the rules of the label that has this position among the labels.
Schema::Label label_rules(const Schema& schema, int position);

// Returns the number of labels, or for the softmax loss that of the classes.
int output_count(const Schema& schema);

struct Calibration {
  double slope = 1;
  double offset = 0;
};

Calibration calibration_of(const Schema& schema, int output);
std::vector<Calibration> calibrations_in(const Schema& schema);
void set_calibrations(const std::vector<Calibration>& calibrations, Schema& schema);

// Returns the scalings with which a NUMBERS column is fed, the oldest first.
std::vector<Schema::Rescaling> scalings_of(const Column& column);

// Returns whether labelled batches feed the rows' weights.
inline bool has_weights(const Schema& schema) { return schema.label().mean_weight() != 0; }

// Makes this column, which the model must not read, the only one with weights. It is added if the
// schema lacks it. With an empty name, no column has weights.
void set_weight_column(const std::string& name, Schema& schema);

// Adds those of the crosses, such as A:B, that the schema does not have yet.
void add_crosses(const std::vector<std::string>& crosses, int generation, Schema& schema);

// Returns a name such as user:item.
std::string cross_name(const Schema& schema, const Schema::Cross& cross);

// Returns the names that the first label may have, in order of preference.
std::vector<std::string> label_names(const SchemaOptions& options);

// Returns the position of the first label that the options choose. Throws if there is none.
int find_label(const SchemaOptions& options, const Schema& schema);

// Returns the position of the one column that an option names. Throws unless there is just one.
int find_column(const char* option, const std::string& name, const Schema& schema);

// Returns the names that SchemaOptions::label lists. A column's own name may have a comma.
std::vector<std::string> listed_labels(const SchemaOptions& options, const Schema& schema);

// Gives roles to the columns that the options name, other than the label. Throws if a name matches
// no column. --ignore beats --dense, which beats --multi-valued, which beats --categorical.
void assign_roles(const SchemaOptions& options, Schema& schema);

// Returns the quoted names of the first few columns, for a message.
std::string column_list(const Schema& schema);

// Returns whether the name is like id or user_id.
bool is_named_like_an_id(const Column& column);

// Returns whether the column's values are hashed from text.
inline bool holds_categories(const Column& column) {
  return column.role() == Column::TEXT || column.role() == Column::TEXT_LIST;
}

// Returns whether the column is fed as tensors of its own, and not as part of the dense tensor.
inline bool is_slot(const Column& column) { return column.role() >= Column::TEXT; }

// Quotes and joins the first few names for a message, and says how many more there are.
std::string quote_some(const std::vector<std::string>& names);

}  // namespace flotilla
