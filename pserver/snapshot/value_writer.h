// The one writer of stored values. A model, saved training state and a checkpoint's part are each a
// selection that is written with it. value_loader.h reads them all.
#pragma once

#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/pserver/snapshot/record_file.h"
#include "flotilla/runtime/table/row_encoding.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {

// How much of a table is stored.
enum class TableContents {
  kWeights,        // What prediction needs.
  kTrainingState,  // The optimizer's state and the admission counts too.
};

using PageConsumer = std::function<void(const TablePage&)>;

// Passes `use` each page of a shard in turn. There is at least one.
void for_each_page(const SparseTable& table, int shard, TableContents contents,
                   const PageConsumer& use);

// Supplies the writer with values, wherever they live.
class ValueSource {
 public:
  virtual ~ValueSource() = default;

  // Returns a dense variable, or a piece of one, in host memory.
  virtual Tensor read_dense(const VarDesc& var) = 0;

  // Passes `use` the pages of these shards, which are in rising order. Each shard has at least one,
  // and is read at one moment.
  virtual void read_shards(const VarDesc& table, std::span<const int> shards,
                           TableContents contents, const PageConsumer& use) = 0;
};

// Reads values from a scope, and throws if it lacks one.
class ScopeValues final : public ValueSource {
 public:
  explicit ScopeValues(Scope scope) : scope_(std::move(scope)) {}

  Tensor read_dense(const VarDesc& var) override;
  void read_shards(const VarDesc& table, std::span<const int> shards, TableContents contents,
                   const PageConsumer& use) override;

 private:
  Scope scope_;
};

// What goes into a file: the pieces and the virtual shards of server `index` of `count`.
struct Selection {
  const Placement& placement;
  TableContents contents;
  int index = 0;
  int count = 1;
  // Whether a large dense value becomes several records, so that a loader holds little at a time.
  bool splits_dense_values = false;
  std::map<std::string, RowEncoding> encodings = {};  // For the weights of some tables.
};

// Appends the selected values to a file, a page of a table at a time. It throws kBadData for a
// parameter that is not finite, so that such a value cannot replace one that works. If `weights` is
// not null, that file gets the parameters too, without what only training needs.
void write_values(const Selection& selection, ValueSource& source, RecordWriter& writer,
                  RecordWriter* weights = nullptr);

// Writes the first record of a model or of saved training state.
void write_manifest(proto::ModelRecord::Manifest manifest, RecordWriter& writer);

// Returns a serialised program that only declares the placed variables. Files describe their values
// with such a listing.
std::string listing_of(const Placement& placement);

}  // namespace flotilla
