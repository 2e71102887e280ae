// Tensors and tables as the records of a file.
#pragma once

#include <functional>

#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/pserver/snapshot/record_file.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {

using ReadPage = std::function<TablePage(int shard, int64_t first_row)>;

// Which virtual shards: those of server `index` of `count`.
struct ShardOwner {
  int index = 0;
  int count = 1;
};

// These refuse a parameter that is not finite, so that it cannot replace one that works.
void write_dense(const VarDesc& var, const Tensor& rows, int64_t first_row, RecordWriter& writer);
void write_table(const VarDesc& var, ShardOwner owner, const ReadPage& read_page,
                 RecordWriter& writer);

// Throws unless the record is a dense variable or rows, with the right number of tensors.
void expect_variable(const Record& record, const RecordReader& reader);

bool owns_rows(const Partition& partition, const proto::ModelRecord::Rows& rows);

// Gives the partition's table the record's rows, if it owns their shard, and in any case its clock.
void read_rows(const Record& record, const Partition& partition);

}  // namespace flotilla
