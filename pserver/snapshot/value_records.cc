#include "flotilla/pserver/snapshot/value_records.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

void expect_finite(const Tensor& values, const VarDesc& var) {
  if (!var.is_parameter || !first_non_finite(values)) return;
  fail(ErrorCode::kBadData,
       "{} has values that are not finite, so the model was not saved; lower the learning rate, "
       "or scale the data down",
       quote(var.name));
}

Record record_of(const TablePage& page, const std::string& name) {
  Record record{{}, {page.rows.ids, page.rows.values}};
  if (page.usage.defined()) record.tensors.insert(record.tensors.end(), {page.usage, page.pending});
  proto::ModelRecord::Rows& head = *record.head.mutable_rows();
  head.set_name(name);
  head.mutable_states()->Assign(page.states.begin(), page.states.end());
  head.set_shard(page.shard);
  head.set_clock(page.clock);
  return record;
}

}  // namespace

void write_dense(const VarDesc& var, const Tensor& rows, int64_t first_row, RecordWriter& writer) {
  expect_finite(rows, var);
  Record record{{}, {rows}};
  record.head.mutable_dense()->set_name(var.name);
  record.head.mutable_dense()->set_first_row(first_row);
  writer.write(std::move(record));
}

void write_table(const VarDesc& var, ShardOwner owner, const ReadPage& read_page,
                 RecordWriter& writer) {
  const int64_t full_page = SparseTable::page_rows(var.dtype, var.shape[1]);
  for (int shard = 0; shard < kShardCount; ++shard) {
    if (server_of_shard(shard, owner.count) != owner.index) continue;
    for (int64_t first_row = 0;; first_row += full_page) {
      const TablePage page = read_page(shard, first_row);
      const Tensor& ids = page.rows.ids;
      check_page(page, var.dtype, var.shape[1]);
      expect_finite(page.rows.values, var);
      // The first page carries the clock of a table that has no rows.
      if (ids.size() != 0 || page.pending.size() != 0 || (shard == 0 && first_row == 0))
        writer.write(record_of(page, var.name));
      if (ids.size() < full_page) break;
    }
  }
}

void expect_variable(const Record& record, const RecordReader& reader) {
  const int count = record.head.tensors_size();
  if ((record.head.has_dense() && count == 1) ||
      (record.head.has_rows() && (count == 2 || count == 4)))
    return;
  reader.fail_damaged("it has a record of an unknown kind");
}

bool owns_rows(const Partition& partition, const proto::ModelRecord::Rows& rows) {
  return server_of_shard(rows.shard(), partition.count) == partition.index;
}

void read_rows(const Record& record, const Partition& partition) {
  const proto::ModelRecord::Rows& head = record.head.rows();
  check_shard_and_clock(head.shard(), head.clock());
  SparseTable& table = table_in(partition.scope, head.name());
  table.set_clock(head.clock());
  if (!owns_rows(partition, head)) return;
  std::vector<Tensor> tensors = record.tensors;
  tensors.resize(4);
  table.assign({head.shard(),
                {tensors[0], tensors[1]},
                {head.states().begin(), head.states().end()},
                tensors[2],
                tensors[3],
                head.clock()});
}

}  // namespace flotilla
