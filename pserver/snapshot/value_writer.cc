#include "flotilla/pserver/snapshot/value_writer.h"

#include <algorithm>

#include "flotilla/pserver/snapshot/page_record.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

constexpr int64_t kSplitRecordElements = 1 << 20;

void expect_finite(const Tensor& values, const VarDesc& var) {
  if (!var.is_parameter || !first_non_finite(values)) return;
  fail(ErrorCode::kBadData,
       "{} has values that are not finite, so the model was not saved; lower the learning rate, "
       "or scale the data down",
       quote(var.name));
}

void write_dense_record(const VarDesc& var, const Tensor& rows, int64_t first_row,
                        RecordWriter& writer, RecordWriter* weights) {
  expect_finite(rows, var);
  Record record{{}, {rows}};
  record.head.mutable_dense()->set_name(var.name);
  record.head.mutable_dense()->set_first_row(first_row);
  if (weights != nullptr && var.is_parameter) weights->write(record);
  writer.write(std::move(record));
}

void write_dense(const PlacedParameter& placed, const Selection& selection, ValueSource& source,
                 RecordWriter& writer, RecordWriter* weights) {
  const VarDesc& var = placed.var;
  for (const ParameterPiece& piece : distinct_pieces(placed)) {
    if (piece.server != selection.index) continue;
    const VarDesc held = piece_var(placed, piece);
    const Tensor value = source.read_dense(held);
    expect_tensor(value, held.dtype, held.shape, quote(var.name));
    if (!selection.splits_dense_values) {
      write_dense_record(var, value, piece.first_row, writer, weights);
      continue;
    }
    const int64_t row_elements = std::max<int64_t>(element_count(var.shape, 1), 1);
    const int64_t record_rows = std::max<int64_t>(kSplitRecordElements / row_elements, 1);
    for (int64_t row = 0; row < row_count(value); row += record_rows) {
      const Tensor rows = slice_rows(value, row, std::min(record_rows, row_count(value) - row));
      write_dense_record(var, rows, piece.first_row + row, writer, weights);
    }
  }
}

void write_table(const VarDesc& table, const Selection& selection, ValueSource& source,
                 RecordWriter& writer, RecordWriter* weights) {
  const ShardMap map(table, selection.count);
  std::vector<int> shards;
  for (int shard = 0; shard < kShardCount; ++shard) {
    if (map.server_of(shard) == selection.index) shards.push_back(shard);
  }
  const auto chosen = selection.encodings.find(table.name);
  const RowEncoding encoding =
      chosen == selection.encodings.end() ? RowEncoding::kPlain : chosen->second;
  bool is_first = true;
  source.read_shards(table, shards, selection.contents, [&](const TablePage& page) {
    check_page(page, table.dtype, table.shape[1]);
    expect_finite(page.rows.values, table);
    // Shard 0's first page is always written, as it carries the clock of a table that has no rows.
    const bool carries_clock = std::exchange(is_first, false) && page.shard == 0;
    if (carries_clock || !page.is_empty()) writer.write(page_record(table.name, page, encoding));
    if (weights == nullptr) return;
    const TablePage plain = weights_of(page, table.shape[1]);
    if (!plain.is_empty()) weights->write(page_record(table.name, plain, encoding));
  });
}

}  // namespace

Tensor ScopeValues::read_dense(const VarDesc& var) { return scope_.get(var.name); }

void ScopeValues::read_shards(const VarDesc& table, std::span<const int> shards,
                              TableContents contents, const PageConsumer& use) {
  for (const int shard : shards) for_each_page(table_in(scope_, table.name), shard, contents, use);
}

void for_each_page(const SparseTable& table, int shard, TableContents contents,
                   const PageConsumer& use) {
  const int64_t full_page = SparseTable::page_rows(table.dtype(), table.width());
  for (int64_t first_row = 0;; first_row += full_page) {
    const TablePage page = table.page(shard, first_row, contents == TableContents::kTrainingState);
    use(page);
    if (page.rows.ids.size() < full_page) return;
  }
}

void write_values(const Selection& selection, ValueSource& source, RecordWriter& writer,
                  RecordWriter* weights) {
  for (const auto& [name, placed] : selection.placement) {
    if (placed.var.kind == VarKind::kTable) {
      write_table(placed.var, selection, source, writer, weights);
    } else {
      write_dense(placed, selection, source, writer, weights);
    }
  }
}

void write_manifest(proto::ModelRecord::Manifest manifest, RecordWriter& writer) {
  Record record;
  *record.head.mutable_manifest() = std::move(manifest);
  writer.write(std::move(record));
}

std::string listing_of(const Placement& placement) {
  ProgramDesc listing;
  for (const auto& [name, placed] : placement) declare_var(listing.blocks.front(), placed.var);
  return ProgramAccess::make(std::move(listing)).serialize();
}

}  // namespace flotilla
