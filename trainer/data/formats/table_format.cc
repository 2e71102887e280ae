#include "flotilla/trainer/data/formats/table_format.h"

#include <algorithm>

#include "flotilla/runtime/os/background_thread.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/column_order.h"
#include "flotilla/trainer/data/formats/file_format.h"

namespace flotilla {
namespace {

class TableFormat : public Format {
 public:
  explicit TableFormat(const ReadingPlan& plan) : columns_(plan.schema.columns_size()) {}

  std::string locate(int64_t row) const override {
    return fmt::format("{}, row {}", printable(file_name()), row);
  }
  std::string show(std::string_view /*row*/) const override { return "the table"; }

  std::unique_ptr<Format> clone() const override { return std::make_unique<TableFormat>(*this); }

  void split(std::string_view row, std::vector<Cell>& cells) override {
    unpack_row(row, columns_, cells);
  }

 private:
  int columns_;
};

Column::Role usual_role_of(TableColumn::Type type) {
  switch (type) {
    case TableColumn::Type::kNumber:
    case TableColumn::Type::kNumberList:
    case TableColumn::Type::kSparseVector:
      return Column::NUMBERS;
    case TableColumn::Type::kList:
      return Column::TEXT_LIST;
    default:
      return Column::TEXT;
  }
}

// Every part is looked at, because pandas gives whole numbers another type in a part where some are
// missing. With a pipe command, that would run it on all the files.
void find_table_columns(const DataFiles& files, const SchemaOptions& options, Schema& schema) {
  if (!options.layout.columns.empty() || options.layout.no_header) {
    fail(ErrorCode::kConfiguration,
         "a table names its columns, so --columns and --no-header do not apply");
  }
  schema.set_has_header(true);
  ColumnsByName positions(schema);
  std::vector<TableColumn::Type> types;
  for (const std::string& path : files.paths) {
    const TableReader table(*open_in_format(path, files, schema.format()), display_name(path));
    for (const TableColumn& column : table.columns()) {
      if (column.name.empty()) continue;
      if (positions.find(column.name) == ColumnsByName::kNone) {
        positions.add(column.name, schema.columns_size());
        add_column(schema, column.name, Column::TEXT);
        types.push_back(column.type);
      }
      TableColumn::Type& type = types.at(positions.find(column.name));
      type = std::max(type, column.type);
    }
    if (!files.pipe_command.empty()) break;
  }
  for (int c = 0; c < schema.columns_size(); ++c) {
    schema.mutable_columns(c)->set_role(usual_role_of(types[c]));
    if (types[c] >= TableColumn::Type::kList)
      schema.mutable_columns(c)->set_width(kUnmeasuredWidth);
  }
}

}  // namespace

template <typename Call>
auto TableReader::naming_the_file(Call call) const {
  try {
    return call();
  } catch (const std::exception& error) {
    fail(ErrorCode::kBadData, "cannot read the table {}: {}", quote(name_),
         printable(error.what()));
  }
}

TableReader::TableReader(ByteSource& bytes, std::string name) : name_(std::move(name)) {
  constexpr size_t kStartBytes = 256;
  const TableEncoding encoding =
      table_encoding_of(bytes.peek(kStartBytes)).value_or(TableEncoding::kParquet);
  extent_ = bytes.whole();
  const TableLibrary& library = table_library();
  file_ = naming_the_file([&] {
    return library.open(extent_.file->descriptor(), extent_.offset, extent_.size, encoding);
  });
}

std::vector<int64_t> TableReader::group_rows() {
  return naming_the_file([&] {
    const std::vector<int64_t> rows = file_->group_rows();
    if (std::ranges::any_of(rows,
                            [](int64_t count) { return count < 0 || count > INT64_MAX >> 24; }))
      throw std::runtime_error("a row group has an impossible number of rows");
    return rows;
  });
}

void TableReader::start(size_t group, const ReadingPlan& plan,
                        const std::vector<FolderCell>& folder_cells) {
  std::vector<std::string_view> names;
  for (const TableColumn& column : columns()) names.emplace_back(column.name);
  const ColumnOrder order(plan, folder_cells, names);
  order.expect_complete(printable(name_));
  std::vector<int> cell_columns = order.columns();
  for (size_t i = 0; i < cell_columns.size(); ++i) {
    if (cell_columns[i] == ColumnOrder::kNoColumn || !plan.needs(cell_columns[i])) {
      cell_columns[i] = -1;
    } else if (columns()[i].type == TableColumn::Type::kUnsupported) {
      fail(ErrorCode::kBadData,
           "{}: the column {} has the type {}, which cannot be read; leave it out with --ignore",
           printable(name_), quote(names[i]), printable(columns()[i].type_name));
    }
  }
  batch_rows_ = position_ = 0;
  naming_the_file(
      [&] { file_->start(group, std::move(cell_columns), /*uses_threads=*/!rows_left_); });
}

bool TableReader::skip() {
  if (is_between_batches()) {
    // Arrow starts threads here that outlive the reader.
    const SignalsBlocked blocked;
    batch_rows_ = rows_left_ == 0 ? 0 : naming_the_file([&] {
      const int64_t rows = file_->read_batch();
      if (rows_left_ && (rows == 0 || rows > *rows_left_))
        throw std::runtime_error("a row group does not have the rows that it states");
      return rows;
    });
    if (rows_left_) *rows_left_ -= batch_rows_;
    position_ = 0;
  }
  if (batch_rows_ == 0) return false;
  ++position_;
  return true;
}

std::optional<std::string_view> TableReader::next() {
  if (!skip()) return std::nullopt;
  const std::string_view row = naming_the_file([&] { return file_->row(position_ - 1); });
  if (row.size() <= kLongestLine) return row;
  fail(ErrorCode::kBadData, "{} has a row that is larger than the limit of {} MiB", quote(name_),
       kLongestLine >> 20);
}

FormatKind parquet_format() {
  return {.needs_data = [](const SchemaOptions&) { return true; },
          .find_columns = find_table_columns,
          .make = [](const ReadingPlan& plan) -> std::unique_ptr<Format> {
            return std::make_unique<TableFormat>(plan);
          },
          .has_free_columns = true};
}

FormatKind arrow_format() { return parquet_format(); }

}  // namespace flotilla
