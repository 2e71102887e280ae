// The methods of DataSchema. The functions that make one are in schema_factory/.
#include <google/protobuf/util/json_util.h>
#include <algorithm>

#include "flotilla/ops/layers.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {

struct DataSchema::State {
  Schema schema;
};

namespace {

bool is_well_formed(const proto::ColumnProfile& profile) {
  constexpr int kMostBins = 1000;
  const auto is_count = [](int64_t count) { return count >= 0 && count < int64_t{1} << 50; };
  return profile.first_size_bin() > -kMostBins && profile.first_size_bin() < kMostBins &&
         profile.size_histogram_size() < kMostBins &&
         std::ranges::all_of(profile.size_histogram(), is_count);
}

bool is_well_formed(const Column& column) {
  if (!Column::Role_IsValid(column.role()) || column.width() < 0 ||
      column.width() > kMaxColumnWidth || column.list_separator().size() > 1 ||
      column.vector_size() < 0 || !is_well_formed(column.profile()))
    return false;
  const auto fits = [&](const Schema::Rescaling& scaling) {
    return scaling.plain_size() == column.width() && scaling.logs_size() == column.width();
  };
  return column.role() != Column::NUMBERS ||
         (std::ranges::all_of(scalings_of(column), fits) &&
          (column.vector_size() == 0 || column.vector_size() == column.width()));
}

}  // namespace

std::string dense_feed(int generation) {
  return generation == 0 ? kDenseFeed : fmt::format("{}.{}", kDenseFeed, generation);
}

std::string ids_feed(const Column& column) { return "ids." + column_key(column.name()); }

std::string values_feed(const Column& column) { return "values." + column_key(column.name()); }

std::string cross_feed(const Schema& schema, const Schema::Cross& cross) {
  return "cross." + column_key(cross_name(schema, cross));
}

DataSchema SchemaAccess::make(Schema schema) {
  if (!is_float(parse_dtype(schema.dtype())))
    fail_argument("a schema's numbers must be float32 or float64");
  if (schema.version() < 0 || schema.version() > kSchemaVersion)
    fail(ErrorCode::kBadData, "the schema was made by a newer release of Flotilla");
  expect_distinct_names(schema);
  for (const Column& column : schema.columns()) {
    if (!is_well_formed(column))
      fail(ErrorCode::kBadData, "the schema's column {} is malformed", quote(column.name()));
  }
  for (const Schema::Cross& cross : schema.crosses()) {
    const auto is_absent = [&](int column) {
      return column < 0 || column >= schema.columns_size() || schema.columns(column).width() < 1;
    };
    if (std::ranges::any_of(cross.columns(), is_absent))
      fail(ErrorCode::kBadData, "the schema crosses a column that it does not have");
  }
  if (schema.label().loss() == Schema::Label::SOFTMAX && label_columns(schema).size() > 1)
    fail(ErrorCode::kConfiguration, "the softmax loss takes one label, and not several");
  if (schema.columns().empty() || !Schema::Label::Loss_IsValid(schema.label().loss()))
    fail(ErrorCode::kBadData, "the schema has no columns, or an unknown loss");
  return DataSchema(std::make_shared<DataSchema::State>(DataSchema::State{std::move(schema)}));
}

const Schema& SchemaAccess::of(const DataSchema& schema) { return schema.state_->schema; }

std::string DataSchema::serialize() const {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string text;
  if (!MessageToJsonString(state_->schema, &text, options).ok())
    fail(ErrorCode::kInternal, "the schema cannot be written as JSON");
  return text;
}

SchemaInputs DataSchema::add_inputs() const {
  if (!label_column(state_->schema)) fail_argument("a schema of variables has its inputs already");
  SchemaInputs inputs{layers::data(kLabelFeed, {-1, std::ssize(labels())},
                                   loss() == Loss::kSoftmax ? kInt64 : dtype())};
  if (has_weights(state_->schema)) inputs.weight = layers::data(kWeightFeed, {-1, 1}, dtype());
  const auto declare = [&](const std::string& name, int64_t width, DataType type, int lod_level) {
    return inputs.all.emplace_back(layers::data(name, {-1, width}, type, {lod_level}));
  };
  std::map<int, int64_t> numbers;  // For each generation.
  for (const Column& column : state_->schema.columns()) {
    if (column.role() == Column::NUMBERS) {
      for (const Schema::Rescaling& scaling : scalings_of(column))
        numbers[scaling.generation()] += column.width();
    }
    if (!is_slot(column)) continue;
    inputs.slots.push_back(
        {column.name(), declare(ids_feed(column), 1, kInt64, 1), {}, column.generation()});
    if (column.role() == Column::WEIGHTED_IDS)
      inputs.slots.back().values = declare(values_feed(column), 1, dtype(), 1);
  }
  for (const Schema::Cross& cross : state_->schema.crosses()) {
    inputs.slots.push_back({cross_name(state_->schema, cross),
                            declare(cross_feed(state_->schema, cross), 1, kInt64, 1),
                            {},
                            cross.generation()});
  }
  if (state_->schema.has_buckets()) inputs.buckets = declare(kBucketsFeed, 1, kInt64, 1);
  for (const auto& [generation, count] : numbers) {
    const Variable dense = declare(dense_feed(generation), 2 * count, dtype(), 0);
    if (generation == 0) inputs.dense = dense;
    if (generation != 0) inputs.later_dense.emplace(generation, dense);
  }
  return inputs;
}

Loss DataSchema::loss() const { return static_cast<Loss>(state_->schema.label().loss()); }

DataType DataSchema::dtype() const { return parse_dtype(state_->schema.dtype()); }

std::vector<std::string> DataSchema::classes() const {
  if (loss() != Loss::kSoftmax) return {};
  const auto& values = state_->schema.label().values();
  return {values.begin(), values.end()};
}

std::vector<std::string> DataSchema::labels() const {
  std::vector<std::string> names;
  for (const int column : label_columns(state_->schema))
    names.push_back(state_->schema.columns(column).name());
  return names;
}

double DataSchema::label_mean(int position) const {
  return label_rules(state_->schema, position).scaling().mean();
}

double DataSchema::label_deviation(int position) const {
  return label_rules(state_->schema, position).scaling().deviation();
}

}  // namespace flotilla
