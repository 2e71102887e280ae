// The one loader of stored values. Values are stored by name, row and virtual shard, so what any
// number of servers wrote loads on any other number.
#pragma once

#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/pserver/snapshot/record_file.h"

namespace flotilla {

// Replaces a partition's values with those in one or more files. It holds one record at a time.
class ValueLoader {
 public:
  // Empties the partition's tables, which must exist. For a delta they keep their rows.
  explicit ValueLoader(Partition partition, bool is_delta = false);

  // Reads the rest of a file. It skips the tensors that the partition does not need, and checks
  // only those that it takes. An error may leave some values replaced.
  void load(RecordReader& reader);

  // Takes one record that has passed `expect_value_record`.
  void load(const Record& record);

  // Throws kBadData unless the files have given all rows of the partition's dense variables.
  void expect_complete() const;

 private:
  const PlacedParameter* variable_of(const proto::ModelRecord& head) const;
  bool holds_a_piece_of(const PlacedParameter& placed) const;
  bool needs_tensors_of(const proto::ModelRecord& head) const;
  void load_page(const Record& record) const;
  void load_dense(const PlacedParameter& placed, const Tensor& rows, int64_t first_row);

  Partition partition_;
  std::map<std::string, int64_t> dense_rows_loaded_;
};

// Throws kBadData unless the record is a dense value or a page, with the right number of tensors.
void expect_value_record(const Record& record, const RecordReader& reader);

// Reads the rest of a file and keeps nothing. Throws kBadData if any of it is damaged.
void verify_values(RecordReader& reader);

// Reads the first record of a model or of saved training state.
proto::ModelRecord::Manifest read_manifest(RecordReader& reader);

// Gives the scope an empty table, with no optimizer state, for each that the block declares.
void create_empty_tables(const BlockDesc& block, const Scope& scope);

}  // namespace flotilla
