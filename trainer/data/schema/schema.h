// A schema as the readers see it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "flotilla/proto/schema.pb.h"
#include "flotilla/trainer/data/data_schema.h"

namespace flotilla {

using Schema = proto::DataSchema;
using Column = Schema::Column;

inline constexpr int kMostColumns = 10'000;
inline constexpr int64_t kSampleRows = 100'000;

inline constexpr const char* kDenseFeed = "dense";
inline constexpr const char* kLabelFeed = "label";
std::string ids_feed(const Column& column);
std::string values_feed(const Column& column);

struct SchemaAccess {
  // Throws unless the readers can rely on it.
  static DataSchema make(Schema schema);
  static const Schema& of(const DataSchema& schema);
};

// Names that differ only in letter case, or in space, dash and underscore, are one name. Saved
// models depend on this, since categories are hashed with it.
std::string column_key(std::string_view name);

Column& add_column(Schema& schema, std::string_view name, Column::Role role);
void expect_distinct_names(const Schema& schema);

// The position of the column of this name, or else of all that it matches as a glob.
std::vector<int> columns_matching(const Schema& schema, const std::string& pattern);

std::optional<int> label_column(const Schema& schema);

// The names that a label may have.
std::vector<std::string> label_names(const SchemaOptions& options);

// Gives roles to the columns that the options name. Throws if one of those matches none.
void assign_roles(const SchemaOptions& options, Schema& schema);

inline bool is_slot(const Column& column) { return column.role() >= Column::TEXT; }

// The first few, in quotes.
std::string quote_some(const std::vector<std::string>& names);

// Whether `infer` needs files to tell what inputs a model has.
bool inputs_depend_on_data(const SchemaOptions& options);

}  // namespace flotilla
