#pragma once

#include <map>
#include <stop_token>

#include "flotilla/pserver/snapshot/value_writer.h"
#include "flotilla/runtime/table/table_snapshot.h"

namespace flotilla {

// A partition's training state as it is between two steps. Make it on the thread that trains. One
// other thread may then write it, once, while training goes on.
class PartitionSnapshot final : public ValueSource {
 public:
  // A delta's tables have only what has changed since the last snapshot. A stop request makes the
  // writer throw kCancelled.
  PartitionSnapshot(const Partition& partition, bool is_delta, std::stop_token stop);
  PartitionSnapshot(const PartitionSnapshot&) = delete;
  PartitionSnapshot& operator=(const PartitionSnapshot&) = delete;

  // Training may wait for the writer, so destroy the snapshot as soon as that has ended.
  ~PartitionSnapshot() override;

  // These say about how large a whole file would be, and how much of that is dense.
  int64_t whole_bytes() const { return dense_bytes_ + table_bytes_; }
  int64_t dense_bytes() const { return dense_bytes_; }

  Tensor read_dense(const VarDesc& var) override;
  void read_shards(const VarDesc& table, std::span<const int> shards, TableContents contents,
                   const PageConsumer& use) override;

 private:
  struct Table {
    std::shared_ptr<SparseTable> live;  // It must outlive its snapshot.
    std::shared_ptr<TableSnapshot> snapshot;
  };

  void expect_no_stop() const;

  std::stop_token stop_;
  std::map<std::string, Tensor> dense_;  // Tensors are copied on write, so these stay as they are.
  std::map<std::string, Table> tables_;
  int64_t dense_bytes_ = 0;
  int64_t table_bytes_ = 0;
};

}  // namespace flotilla
