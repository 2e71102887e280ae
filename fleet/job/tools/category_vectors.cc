#include "flotilla/fleet/job/tools/category_vectors.h"

#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/job/tools/score_file.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/rows/bad_rows.h"
#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla::job {
namespace {

// Returns, for each column, the widest table in which the model looks its ids up, or else null. In
// a ready-made model that is the embeddings, unless it has only weights.
std::vector<const SparseTable*> widest_tables(const TrainedModel& model) {
  const BlockDesc& block = global_block_of(model.network.program);
  std::map<std::string, const SparseTable*> by_feed;
  for (const OpDesc& op : block.ops) {
    if (!op.inputs.contains("Ids") || !op.inputs.contains("W")) continue;
    const std::string& name = name_in(op.inputs, "W");
    if (var_in(block, name).kind != VarKind::kTable) continue;
    const SparseTable& table = table_in(model.network.scope, name);
    const SparseTable*& widest = by_feed[name_in(op.inputs, "Ids")];
    if (widest == nullptr || table.width() > widest->width()) widest = &table;
  }
  std::vector<const SparseTable*> tables;
  for (const Column& column : SchemaAccess::of(model.schema).columns())
    tables.push_back(by_feed[column.role() == Column::VARIABLE ? column.name() : ids_feed(column)]);
  return tables;
}

// Writes each id of each column once.
class VectorWriter {
 public:
  VectorWriter(const TrainedModel& model, const ExportOptions& options)
      : schema_(SchemaAccess::of(model.schema)),
        tables_(widest_tables(model)),
        seen_(tables_.size()) {
    const SparseTable* widest = nullptr;
    for (const SparseTable* table : tables_) {
      if (table != nullptr && (widest == nullptr || table->width() > widest->width()))
        widest = table;
    }
    if (widest == nullptr)
      fail(ErrorCode::kConfiguration, "the model has no vectors of categories");
    for (size_t column = 0; column < tables_.size(); ++column) {
      if (tables_[column] == nullptr || tables_[column]->width() == widest->width()) continue;
      log(LogLevel::kWarning, "{} is left out, as its vectors are shorter than the others",
          quote(schema_.columns(static_cast<int>(column)).name()));
      tables_[column] = nullptr;
    }
    file_ = open_score_file(options.output, {{"column", "value"},
                                             {"vector"},
                                             widest->dtype() == kFloat32,
                                             static_cast<int>(widest->width())});
  }

  bool takes(int column) const { return tables_[column] != nullptr; }

  void add(int column, int64_t id, std::string_view text) {
    IdIndex& seen = seen_[column];
    if (!takes(column) || seen.find(id) != IdIndex::kAbsent) return;
    seen.insert(id);
    const SparseTable& table = *tables_[column];
    if (!table.contains(id)) {
      ++unknown_;
      return;
    }
    table.read({&id, 1}, SparseTable::Absent::kZero, row_);
    with_float_type(table.dtype(), [&]<typename T>(T) {
      numbers_.assign(row_.values<T>().begin(), row_.values<T>().end());
    });
    file_->add(std::array{schema_.columns(column).name(), std::string(text)}, numbers_);
    ++written_;
  }

  void finish() {
    if (written_ == 0)
      fail(ErrorCode::kBadData, "the model has a vector for no category of --data");
    file_->finish();
    log(LogLevel::kInfo,
        "wrote {} vectors, and left out {} categories for which the model has none",
        with_commas(static_cast<double>(written_)), with_commas(static_cast<double>(unknown_)));
  }

 private:
  const Schema& schema_;
  std::vector<const SparseTable*> tables_;
  std::vector<IdIndex> seen_;
  std::unique_ptr<TableWriter> file_;
  Tensor row_;
  std::vector<double> numbers_;
  int64_t written_ = 0;
  int64_t unknown_ = 0;
};

struct FoundCategory {
  int column;
  int64_t id;
  std::string text;
};

}  // namespace

std::string export_category_vectors(const ExportOptions& options) {
  if (options.data.paths.empty()) {
    fail(ErrorCode::kConfiguration,
         "--format parquet needs --data, because a model keeps only the hashes of its categories");
  }
  if (!options.output.ends_with(".parquet"))
    fail(ErrorCode::kConfiguration, "--output is {}; it must end in .parquet",
         quote(options.output));
  const DataFiles files = expand_paths(options.data);
  refuse_to_replace_data(files, options.output);
  if (!options.overwrite) refuse_to_replace(options.output);
  const TrainedModel model = load_trained_model(options.model_dir, MappedFile::Residence::kMapped);
  VectorWriter writer(model, options);

  // A catalogue of items need not have the columns that describe users.
  ReadingPlan plan{SchemaAccess::of(model.schema.with_layout(options.layout)), false};
  if (plan.schema.has_header()) {
    for (Column& column : *plan.schema.mutable_columns()) column.set_is_retired(true);
  }
  RowParser parser(plan);
  std::vector<FoundCategory> found;
  parser.set_category_listener([&](int column, int64_t id, std::string_view text) {
    if (writer.takes(column)) found.emplace_back(column, id, std::string(text));
  });
  BadRows bad_rows(options.max_bad_rows);
  FileRows rows(files, plan);
  for (Row row; const std::optional<RawRow> raw = rows.next(); found.clear()) {
    if (!bad_rows.parse(parser, *raw, row)) continue;
    for (const FoundCategory& category : found)
      writer.add(category.column, category.id, category.text);
    // Ids that are whole numbers are their own text.
    for (const Row::Feature& feature : row.features) {
      const auto column = static_cast<int>(feature.column);
      const Column& described = plan.schema.columns(column);
      if (!holds_categories(described) && described.vector_size() == 0)
        writer.add(column, feature.id, std::to_string(feature.id));
    }
  }
  writer.finish();
  return options.output;
}

}  // namespace flotilla::job
