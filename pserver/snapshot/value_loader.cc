#include "flotilla/pserver/snapshot/value_loader.h"

#include <algorithm>

#include "flotilla/pserver/snapshot/page_record.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// `rows` and `piece` are runs of one variable's rows, and begin at the given rows of it. This
// copies the rows that they share into `held`, the piece's value.
void copy_shared_rows(const Tensor& rows, int64_t first_row, const VarDesc& piece,
                      int64_t piece_first_row, Tensor& held) {
  const int64_t begin = std::max(first_row, piece_first_row);
  const int64_t end = std::min(first_row + row_count(rows), piece_first_row + piece.shape[0]);
  if (begin >= end) return;
  const bool has_room =
      held.defined() && held.dtype() == piece.dtype && held.shape() == piece.shape;
  held = has_room ? on_host(held) : Tensor(piece.dtype, piece.shape);
  const Tensor shared = slice_rows(rows, begin - first_row, end - begin);
  const int64_t first_element = (begin - piece_first_row) * element_count(piece.shape, 1);
  with_any_type(piece.dtype, [&]<typename T>(T) {
    std::ranges::copy(shared.values<T>(), held.mutable_values<T>().begin() + first_element);
  });
}

}  // namespace

ValueLoader::ValueLoader(Partition partition, bool is_delta) : partition_(std::move(partition)) {
  for (const auto& [name, placed] : partition_.placement) {
    if (placed.var.kind == VarKind::kTable) {
      if (!is_delta) table_in(partition_.scope, name).clear();
    } else if (holds_a_piece_of(placed) && placed.var.shape[0] != kUnknownDim) {
      dense_rows_loaded_[name] = 0;
    }
  }
}

void ValueLoader::load(RecordReader& reader) {
  const auto is_needed = [&](const proto::ModelRecord& head) { return needs_tensors_of(head); };
  for (Record record = reader.next(is_needed); !record.head.has_end();
       record = reader.next(is_needed)) {
    expect_value_record(record, reader);
    load(record);
  }
}

void ValueLoader::load(const Record& record) {
  const PlacedParameter* placed = variable_of(record.head);
  if (placed == nullptr) return;
  if (record.head.has_rows()) {
    load_page(record);
  } else if (holds_a_piece_of(*placed)) {
    load_dense(*placed, record.tensors.front(), record.head.dense().first_row());
  }
}

void ValueLoader::expect_complete() const {
  for (const auto& [name, loaded] : dense_rows_loaded_) {
    const int64_t rows = partition_.placement.at(name).var.shape[0];
    if (loaded != rows)
      fail(ErrorCode::kBadData, "it has {} of the {} rows of {}", loaded, rows, quote(name));
  }
}

// Returns null if the record is of a variable that the partition does not have.
const PlacedParameter* ValueLoader::variable_of(const proto::ModelRecord& head) const {
  const std::string& name = head.has_rows() ? head.rows().name() : head.dense().name();
  const auto found = partition_.placement.find(name);
  if (found == partition_.placement.end()) return nullptr;
  if (head.has_rows() != (found->second.var.kind == VarKind::kTable))
    fail(ErrorCode::kBadData, "{} is stored as another kind of variable", quote(name));
  return &found->second;
}

bool ValueLoader::holds_a_piece_of(const PlacedParameter& placed) const {
  return std::ranges::count(placed.pieces, partition_.index, &ParameterPiece::server) != 0;
}

bool ValueLoader::needs_tensors_of(const proto::ModelRecord& head) const {
  const PlacedParameter* placed = variable_of(head);
  if (placed == nullptr) return false;
  return head.has_rows() ? partition_.owns_shard(placed->var, head.rows().shard())
                         : holds_a_piece_of(*placed);
}

// The clock is taken from every page, since the partition's own shards may have no rows. A
// page of weights alone has no clock.
void ValueLoader::load_page(const Record& record) const {
  const proto::ModelRecord::Rows& head = record.head.rows();
  check_shard_and_clock(head.shard(), head.clock());
  SparseTable& table = table_in(partition_.scope, head.name());
  if (head.clock() != 0) table.set_clock(head.clock());
  if (partition_.owns_shard(variable_of(record.head)->var, head.shard()))
    table.assign(page_in(record));
}

void ValueLoader::load_dense(const PlacedParameter& placed, const Tensor& rows, int64_t first_row) {
  const VarDesc& var = placed.var;
  Shape any_rows = var.shape;
  any_rows[0] = kUnknownDim;
  expect_tensor(rows, var.dtype, any_rows, quote(var.name));
  if (var.shape[0] == kUnknownDim) {
    // A variable that may have any number of rows is never cut, so the record holds all of it.
    ScopeAccess::find_or_create(partition_.scope, var.name)->tensor = rows;
    return;
  }
  if (first_row < 0 || first_row > var.shape[0] - row_count(rows))
    fail(ErrorCode::kBadData, "{} has no row {}", quote(var.name), first_row);
  dense_rows_loaded_[var.name] += row_count(rows);
  for (const ParameterPiece& piece : placed.pieces) {
    if (piece.server != partition_.index) continue;
    const VarDesc held = piece_var(placed, piece);
    Tensor& value = ScopeAccess::find_or_create(partition_.scope, held.name)->tensor;
    if (first_row == piece.first_row && rows.shape() == held.shape) {
      value = rows;
    } else {
      copy_shared_rows(rows, first_row, held, piece.first_row, value);
    }
  }
}

void expect_value_record(const Record& record, const RecordReader& reader) {
  if (record.head.has_dense() && record.head.tensors_size() == 1) return;
  if (PageLayout::of(record.head)) return;
  reader.fail_damaged("it has a record of an unknown kind");
}

void verify_values(RecordReader& reader) {
  for (Record record = reader.next(); !record.head.has_end(); record = reader.next())
    expect_value_record(record, reader);
}

proto::ModelRecord::Manifest read_manifest(RecordReader& reader) {
  const Record first = reader.next();
  if (!first.head.has_manifest()) reader.fail_damaged("it has no manifest");
  return first.head.manifest();
}

void create_empty_tables(const BlockDesc& block, const Scope& scope) {
  for (const auto& [name, var] : block.vars) {
    if (var.kind != VarKind::kTable) continue;
    ScopeAccess::local(scope, name)->table = std::make_shared<SparseTable>(var.dtype, var.shape[1]);
  }
}

}  // namespace flotilla
