#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "flotilla/runtime/base/random.h"
#include "flotilla/runtime/table/id_index.h"
#include "flotilla/runtime/table/pending_ids.h"
#include "flotilla/runtime/table/slab_pool.h"
#include "flotilla/runtime/table/sparse_rows.h"
#include "flotilla/runtime/table_options.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

// A run of one virtual shard's rows. All but the first two members are only for training on.
struct TablePage {
  int shard = 0;
  SparseRows rows = {};
  std::vector<std::string> states = {};  // They follow the weights in each row.
  Tensor usage = {};                     // int64[n, 3]: last step, sightings and idle periods.
  Tensor pending = {};                   // On a shard's first page, int64[m, 3]: see PendingIds.
  int64_t clock = 0;
};

// An embedding table over any 64-bit id. A row is made when it is first updated and admitted, and
// its initial value depends on the random key and the id alone.
//
// A row holds `width` weights, and then `width` elements for each optimizer state.
// Each shard admits and evicts by itself, so where it is held changes nothing. Any number of
// threads may read a table that none is changing.
class SparseTable {
 public:
  // kInitialValue is zeros too, in a table that does not admit every id.
  enum class Absent { kInitialValue, kZero };

  SparseTable(DataType dtype, int64_t width, Distribution initial = {}, Random random = Random(0),
              const TableLimits& limits = {});

  DataType dtype() const { return dtype_; }
  int64_t width() const { return width_; }
  int64_t size() const;
  bool contains(int64_t id) const;

  // Gives every row a state of this name, unless it has one. The table must be empty.
  void add_state(const std::string& name, double initial_value);

  // How many elements lie between the start of a row and this state.
  int64_t state_offset(std::string_view name) const;

  // rows = the weights of `ids`, as [n, width].
  void read(std::span<const int64_t> ids, Absent absent, Tensor& rows) const;

  // Notes that this step trains these distinct ids, each seen counts[i] times. rows[i] is
  // the start of the row of ids[i] until the step ends, or null if it is not admitted.
  void visit(std::span<const int64_t> ids, std::span<const int64_t> counts,
             std::vector<std::byte*>& rows);

  // Advances the clock, and evicts unless that is deferred.
  void end_step();

  // For a trainer's copy, whose rows must stay until their changes are sent.
  void defer_eviction() { defers_eviction_ = true; }

  // Brings each shard within its part of the cap.
  void evict();

  void shrink(const ShrinkOptions& options);

  // Forgets every row.
  void clear();

  // Up to page_rows() rows of one shard, from its `first_row`th.
  TablePage page(int shard, int64_t first_row, bool for_training = false) const;
  static int64_t page_rows(DataType dtype, int64_t width);

  // Sets these rows, admitted or not. Of the page's states, the table takes those it has.
  void assign(const TablePage& page);
  void set_clock(int64_t clock) { clock_ = clock; }

 private:
  struct Usage {
    int64_t last_step;
    uint32_t sightings;
    uint32_t idle_periods;
  };
  // A slab has its rows' Usage first, so that rows of 16 floats start on cache lines.
  struct Shard {
    IdIndex index;
    std::vector<std::byte*> slabs;
  };
  struct Entry {
    std::byte* row = nullptr;
    Usage* usage = nullptr;
  };
  struct State {
    std::string name;
    double initial_value;
  };

  size_t weight_bytes() const { return width_ * element_size(dtype_); }
  size_t slab_rows() const { return size_t{1} << slab_bits_; }
  Entry entry_at(const Shard& shard, size_t number) const {
    std::byte* slab = shard.slabs[number >> slab_bits_];
    const size_t place = number & (slab_rows() - 1);
    return {slab + slab_rows() * sizeof(Usage) + place * row_bytes_,
            reinterpret_cast<Usage*>(slab) + place};
  }
  void lay_out_rows();
  Entry find_or_create(int64_t id);
  void write_initial_weights(int64_t id, std::byte* row) const;
  void locate(std::span<const int64_t> ids, bool to_train, Entry* entries) const;

  bool admits_all() const { return limits_.min_count <= 1 && limits_.probability == 1; }
  std::byte* admit(int64_t id, int64_t sightings);
  template <typename Keep>
  void retain(Shard& shard, Keep keep);

  DataType dtype_;
  int64_t width_;
  size_t row_bytes_ = 0;
  int slab_bits_ = 0;
  Distribution initial_;
  Random random_;
  TableLimits limits_;
  bool defers_eviction_ = false;
  int64_t clock_ = 0;
  std::vector<State> states_;
  std::vector<Shard> shards_;
  std::vector<PendingIds> pending_;  // For each shard.
  bool may_have_pending_;            // Spares each new row a cache miss.
  SlabPool slabs_;
};

// These throw if an option is out of range.
void check_limits(const TableLimits& limits);
void check_shrink(const ShrinkOptions& options);

// Throws unless a page can have this shard and clock.
void check_page_place(int shard, int64_t clock);

// Throws unless the page's tensors fit each other and a table of this type and width.
void check_page(const TablePage& page, DataType dtype, int64_t width);

}  // namespace flotilla
