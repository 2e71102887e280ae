#include "flotilla/trainer/scoring/scorer.h"

#include <algorithm>

#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/paddle/import_model.h"

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {
namespace {

// A row's values from each target in turn.
void add_raw_outputs(const std::vector<Tensor>& outputs, std::vector<Prediction>& all) {
  for (int64_t row = 0; row < row_count(outputs.front()); ++row) {
    Prediction& prediction = all.emplace_back();
    for (const Tensor& output : outputs) {
      const Tensor own = slice_rows(output, row, 1);
      with_any_type(own.dtype(), [&]<typename T>(T) {
        std::ranges::copy(own.values<T>(), std::back_inserter(prediction.probabilities));
      });
    }
    prediction.value = prediction.probabilities.front();
  }
}

TrainedModel load_paddle_model(const paddle::SavedFiles& files) {
  const InferenceModel network = paddle::import_model(files);
  std::error_code absent;
  if (const auto ids = std::filesystem::path(files.program_path()).replace_extension(".ids.npy");
      exists(ids, absent))
    log(LogLevel::kWarning,
        "this is an export, which takes row numbers by {} where the original took ids",
        quote(ids.native()));
  std::vector<Variable> feeds;
  feeds.reserve(network.feed_names.size());
  for (const std::string& name : network.feed_names)
    feeds.push_back(network.program.global_block().var(name));
  return {network, DataSchema::of_variables(feeds), true};
}

// A schema of version 0 hashes True and true apart. The model's tables show which one it was
// trained on, so every spelling can be given that one's id.
DataSchema with_trained_booleans(const DataSchema& stored, const InferenceModel& network) {
  Schema schema = SchemaAccess::of(stored);
  if (schema.version() != 0) return stored;
  const std::vector<const SparseTable*> tables = tables_of(network);
  for (Column& column : *schema.mutable_columns()) {
    const auto only_known = [&](std::vector<std::string> spellings) {
      std::erase_if(spellings, [&](const std::string& text) {
        const auto id = static_cast<int64_t>(hash_text(text, hash_text(column_key(column.name()))));
        return std::ranges::none_of(tables, [&](const auto* table) { return table->contains(id); });
      });
      return spellings.size() == 1 ? spellings.front() : "";
    };
    column.set_true_text(only_known({"true", "True", "TRUE"}));
    column.set_false_text(only_known({"false", "False", "FALSE"}));
  }
  return SchemaAccess::make(std::move(schema));
}

void expect_probabilities(const Tensor& output) {
  with_float_type(output.dtype(), [&]<typename T>(T) {
    for (const T value : output.values<T>()) {
      if (value < 0 || value > 1)
        fail_argument(
            "the model gives {}, which is no probability; save it with a sigmoid or softmax as its "
            "target",
            value);
    }
  });
}

[[noreturn]] void fail_no_schema(const std::filesystem::path& folder) {
  fail(ErrorCode::kConfiguration,
       "the model in {} was not saved with a schema and one target, so it cannot read rows; open "
       "it with load_inference_model",
       quote(folder.native()));
}

}  // namespace

bool has_schema(const InferenceModel& network) {
  return network.metadata.contains(kSchemaKey) && network.targets.size() == 1;
}

TrainedModel trained_model_of(const MappedModel& model) {
  const DataSchema stored = DataSchema::parse(model.network.metadata.at(kSchemaKey));
  return {model.network, with_trained_booleans(stored, model.network), false, model.values};
}

DataSchema load_schema(const std::filesystem::path& folder) {
  RecordReader reader(model_path_in(folder) / kModelFile);
  const proto::ModelRecord::Manifest manifest = read_manifest(reader);
  for (const auto& note : manifest.metadata()) {
    if (note.key() == kSchemaKey && manifest.fetch_names_size() == 1)
      return DataSchema::parse(note.value());
  }
  fail_no_schema(folder);
}

TrainedModel load_trained_model(const std::filesystem::path& folder,
                                MappedFile::Residence residence) {
  const std::filesystem::path path = model_path_in(folder);
  if (const auto files = paddle::SavedFiles::find(path)) return load_paddle_model(*files);
  const MappedModel model = MappedModel::open(path, residence);
  if (!has_schema(model.network)) fail_no_schema(folder);
  return trained_model_of(model);
}

std::vector<const SparseTable*> tables_of(const InferenceModel& network) {
  std::vector<const SparseTable*> tables;
  for (const auto& [name, var] : global_block_of(network.program).vars) {
    if (var.kind == VarKind::kTable) tables.push_back(&table_in(network.scope, name));
  }
  return tables;
}

std::vector<Prediction> predictions_in(const Tensor& output, const DataSchema& schema) {
  const std::vector<std::string> classes = schema.classes();
  const int64_t width = std::max(output_count(SchemaAccess::of(schema)), 1);
  expect_tensor(output, output.dtype(), {kUnknownDim, width}, "the model's output");
  std::vector<Prediction> predictions(row_count(output));
  with_float_type(output.dtype(), [&]<typename T>(T) {
    const T* row = data<T>(output);
    for (Prediction& prediction : predictions) {
      const T* highest = std::max_element(row, row + width);
      prediction.value = *row;
      if (width > 1) prediction.probabilities.assign(row, row + width);
      if (!classes.empty()) {
        prediction.value = *highest;
        prediction.label = classes[highest - row];
      }
      row += width;
    }
  });
  return predictions;
}

Scorer::Scorer(const TrainedModel& model)
    : network_(model.network),
      schema_(model.schema),
      is_raw_(model.is_raw),
      gives_probabilities_(label_column(SchemaAccess::of(model.schema)) &&
                           model.schema.loss() != Loss::kSquared),
      builder_({SchemaAccess::of(model.schema), false}),
      executor_(CPUPlace(), network_.scope, Precision::kBatchInvariant) {}

std::vector<Prediction> Scorer::score(std::span<const Row> rows) {
  std::vector<Prediction> all;
  all.reserve(rows.size() + kSmallBatchRows);
  for (size_t first = 0, size = 0; first < rows.size(); first += size) {
    const size_t left = std::min(rows.size() - first, kLargeBatchRows);
    size = (left + kSmallBatchRows - 1) / kSmallBatchRows * kSmallBatchRows;
    for (size_t i = first; i < first + size; ++i) builder_.add(rows[std::min(i, rows.size() - 1)]);
    Feed feed = builder_.take().feed;
    if (feed.size() != network_.feed_names.size())
      std::erase_if(feed, [&](const auto& input) {
        return std::ranges::count(network_.feed_names, input.first) == 0;
      });
    const std::vector<Tensor> outputs = executor_.run(network_.program, feed, network_.targets);
    if (std::ranges::count(outputs, static_cast<int64_t>(size), row_count) != std::ssize(outputs))
      fail_argument("the model's output does not have a row for each example");
    if (is_raw_) {
      add_raw_outputs(outputs, all);
      continue;
    }
    const Tensor& output = outputs.at(0);
    if (gives_probabilities_) expect_probabilities(output);
    std::ranges::move(predictions_in(output, schema_), std::back_inserter(all));
  }
  all.resize(rows.size());
  return all;
}

}  // namespace flotilla
