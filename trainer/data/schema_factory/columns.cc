#include "flotilla/trainer/data/schema_factory/columns.h"

#include <algorithm>

#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/data/files/partitions.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/data/rows/row_parser.h"

namespace flotilla {
namespace {

// How many numbers one column has in the rows.
struct VectorLengths {
  void add(const Cell& cell) {
    if (cell.kind == Cell::Kind::kVectorSize) {
      is_sparse = true;
      in_row = cell.as<int64_t>();
    } else if (cell.kind != Cell::Kind::kEntry) {
      ++in_row;
    }
    if (cell.kind != Cell::Kind::kVectorSize) ++stored;
  }

  void end_row() {
    if (in_row == 0) return;
    ++rows;
    if (in_row > longest) longest_rows = 0;
    if (in_row >= longest) ++longest_rows;
    longest = std::max(longest, std::exchange(in_row, 0));
  }

  int64_t in_row = 0;
  int64_t rows = 0;
  int64_t stored = 0;  // The numbers that are there, which leaves out a sparse vector's zeros.
  int64_t longest = 0;
  int64_t longest_rows = 0;  // The rows that have that many.
  bool is_sparse = false;
};

// Calls `use` on the cells that the first rows have in the columns for which `is_wanted` holds. Bad
// rows are left out, since they are reported when the rows are parsed.
template <typename IsWanted, typename Use>
void for_each_row_of_cells(const DataFiles& files, const Schema& schema, int64_t rows,
                           IsWanted is_wanted, Use use) {
  if (std::ranges::none_of(schema.columns(), is_wanted)) return;
  ReadingPlan plan{.schema = schema, .insists_on_format = true};
  // A table then decodes no other column.
  for (Column& column : *plan.schema.mutable_columns()) {
    if (!is_wanted(column) && is_table_format(schema.format())) column.set_role(Column::IGNORED);
  }
  FileRows raw_rows(files, plan);
  std::vector<Cell> cells;
  for (; rows > 0; --rows) {
    const std::optional<RawRow> raw = raw_rows.next();
    if (!raw) break;
    cells.clear();
    try {
      raw->format->split(raw->text, cells);
      std::erase_if(cells,
                    [&](const Cell& cell) { return !is_wanted(schema.columns(cell.column)); });
      use(cells);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): see above.
    }
  }
}

bool holds_numbers(const Column& column) { return column.role() == Column::NUMBERS; }

void mark_vectors_in_text(const DataFiles& files, Schema& schema) {
  constexpr int64_t kTellingRows = 1000;
  for_each_row_of_cells(files, schema, kTellingRows, holds_numbers, [&](std::span<Cell> cells) {
    for (const Cell& cell : cells) {
      if (cell.kind == Cell::Kind::kText && is_bracketed_list(cell.text))
        schema.mutable_columns(cell.column)->set_width(kUnmeasuredWidth);
    }
  });
}

// A list of floats is a vector if its length is fixed. One that is mostly zeros, as a one-hot
// vector is, has too many numbers to feed, so its entries become ids with values.
void set_vector_role(const VectorLengths& lengths, bool is_named_dense, Column& column) {
  const bool is_mostly_zeros =
      static_cast<double>(lengths.stored) * 2 <
      static_cast<double>(lengths.rows) * static_cast<double>(lengths.longest);
  // The few rows of another length are bad rows.
  const bool is_fixed = lengths.rows != 0 && lengths.longest_rows * 100 >= lengths.rows * 99;
  if (lengths.is_sparse || is_fixed) {
    column.set_vector_size(lengths.longest);
    if (lengths.is_sparse && is_mostly_zeros) column.set_role(Column::WEIGHTED_IDS);
  } else if (!is_named_dense && lengths.rows != 0) {
    column.set_role(Column::TEXT_LIST);
  }
}

void measure_vectors(const DataFiles& files, const SchemaOptions& options, Schema& schema) {
  const auto is_unmeasured = [](const Column& column) {
    return holds_numbers(column) && column.width() == kUnmeasuredWidth;
  };
  std::map<int, VectorLengths> measured;
  for (int c = 0; c < schema.columns_size(); ++c) {
    if (is_unmeasured(schema.columns(c))) measured[c];
  }
  VectorText vectors;
  for_each_row_of_cells(files, schema, deciding_rows(schema), is_unmeasured, [&](auto& cells) {
    for (auto& [column, lengths] : measured) lengths.in_row = 0;
    for (const Cell& cell : cells) {
      VectorLengths& lengths = measured[cell.column];
      if (cell.kind != Cell::Kind::kText || !is_bracketed_list(cell.text)) {
        if (cell.kind != Cell::Kind::kText || !is_missing(cell.text)) lengths.add(cell);
        continue;
      }
      for (const Cell& element : vectors.cells_of(cell)) lengths.add(element);
    }
    for (auto& [column, lengths] : measured) lengths.end_row();
  });

  const std::vector<bool> is_named_dense = columns_named_in(schema, options.dense);
  for (const auto& [position, lengths] : measured) {
    Column& column = *schema.mutable_columns(position);
    // A slot of MultiSlot text may have fewer numbers in some rows.
    if (format_named(schema.format()).has_free_columns)
      set_vector_role(lengths, is_named_dense[position], column);
    if (!holds_numbers(column)) continue;
    if (lengths.longest > kMaxColumnWidth) {
      fail(ErrorCode::kBadData, "the column {} has more numbers in a row than the limit of {}",
           quote(column.name()), kMaxColumnWidth);
    }
    column.set_width(static_cast<int>(lengths.longest));
  }
  for (Column& column : *schema.mutable_columns()) column.set_width(std::max(column.width(), 1));
}

// pandas gives these names to an index that had none, when it writes Parquet and when it reads CSV.
bool is_frame_index(const Column& column) {
  return column.name().starts_with("__index_level_") || column.name().starts_with("Unnamed: 0");
}

}  // namespace

Schema find_columns(const DataFiles& files, const SchemaOptions& options, int version) {
  Schema schema;
  schema.set_version(version);
  schema.set_format(options.format);
  schema.set_dtype(std::string(dtype_name(options.dtype)));
  schema.set_was_piped(!files.pipe_command.empty());
  Schema::Label& label = *schema.mutable_label();
  label.set_loss(static_cast<Schema::Label::Loss>(options.loss));
  label.mutable_positive()->Assign(options.positive.begin(), options.positive.end());
  label.mutable_values()->Assign(options.classes.begin(), options.classes.end());
  const FormatKind kind = format_named(options.format);
  kind.find_columns(files, options, schema);

  const bool has_free_columns = version != 0 && kind.has_free_columns;
  if (has_free_columns) {
    const ColumnsByName known(schema);
    for (const std::string& name : partition_columns(files)) {
      if (known.find(name) == ColumnsByName::kNone)
        add_column(schema, name, Column::TEXT).set_is_from_folders(true);
    }
    for (Column& column : *schema.mutable_columns()) {
      if (is_frame_index(column)) column.set_role(Column::IGNORED);
      // pandas turns a column of ids into floats as soon as one is missing.
      if (holds_numbers(column) && is_named_like_an_id(column))
        column.set_role(column.width() == kUnmeasuredWidth ? Column::TEXT_LIST : Column::TEXT);
    }
  }
  assign_roles(options, schema);
  // With named columns, a server builds the model without reading any row.
  if (has_free_columns && options.layout.columns.empty()) mark_vectors_in_text(files, schema);
  measure_vectors(files, options, schema);
  return schema;
}

std::vector<bool> columns_named_in(const Schema& schema, const std::vector<std::string>& patterns) {
  std::vector<bool> is_named(schema.columns_size());
  const ColumnsByName columns(schema);
  for (const std::string& pattern : patterns) {
    for (const int column : columns_matching(schema, columns, pattern)) is_named[column] = true;
  }
  return is_named;
}

}  // namespace flotilla
