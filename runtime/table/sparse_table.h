#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "flotilla/runtime/base/random.h"
#include "flotilla/runtime/base/thread_team.h"
#include "flotilla/runtime/table/id_index.h"
#include "flotilla/runtime/table/pending_ids.h"
#include "flotilla/runtime/table/slab_pool.h"
#include "flotilla/runtime/table/sparse_rows.h"
#include "flotilla/runtime/table/stored_rows.h"
#include "flotilla/runtime/table_options.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {

class TableSnapshot;

// A copy of some rows of one virtual shard, in which form a table is saved, loaded and sent.
// The members after `rows` are filled only if training is to go on from the page.
struct TablePage {
  // The columns of `usage`. Checkpoints store these, so they never change.
  static constexpr int64_t kLastStepColumn = 0;
  static constexpr int64_t kSightingsColumn = 1;
  static constexpr int64_t kIdlePeriodsColumn = 2;
  static constexpr int64_t kUsageColumns = 3;

  // Returns the column at which state number `state` begins, in a table of this width. The number
  // of the states gives the length of a whole row.
  int64_t state_column(size_t state, int64_t width) const;

  // Sets `pending` to a list that PendingIds gave.
  void set_pending(const std::vector<int64_t>& list);

  // Returns whether assigning the page would change nothing.
  bool is_empty() const;

  int shard = 0;
  SparseRows rows = {};
  std::vector<std::string> states = {};  // The optimizer states that follow each row's weights.
  // The elements that each state has in a row. It is empty if each has one for every weight.
  std::vector<int64_t> state_widths = {};
  // int64[n, kUsageColumns]: when and how often each row was trained.
  Tensor usage = {};
  // int64[m, PendingIds::kListColumns]: the ids that wait for a row. Only a shard's first page has
  // any.
  Tensor pending = {};
  // The number of steps that the table has taken.
  int64_t clock = 0;

  // In a delta, a shard's first page says what goes before the page is assigned: the rows of these
  // ids (int64[r]), or all the shard's rows, or all its waiting ids.
  Tensor removed = {};
  bool replaces_rows = false;
  bool replaces_pending = false;
};

// An embedding table over any 64-bit id. A row is made when its id is first trained and admitted,
// and its initial value depends only on the random key and the id. A row holds `width` weights, and
// then the elements of each optimizer state.
//
// Each virtual shard admits rows by itself, and each eviction group of shards evicts by itself. A
// server holds whole groups, so the results do not depend on the number of servers. Any number of
// threads may read the table while none is changing it, and threads may call `find_for_update` at
// once for the ids of different shards.
class SparseTable {
 public:
  // What `read` gives for an id that has no row. In a table that does not admit every id at once,
  // kInitialValue gives zeros too.
  enum class Absent { kInitialValue, kZero };

  SparseTable(DataType dtype, int64_t width, Distribution initial = {}, Random random = Random(0),
              const TableLimits& limits = {});

  // With fewer ids than this for each thread, sharing them out costs more than it saves.
  static constexpr int64_t kLeastIdsOfAThread = 512;

  DataType dtype() const { return dtype_; }
  int64_t width() const { return width_; }

  // Returns the number of rows.
  int64_t size() const;
  bool contains(int64_t id) const;

  // Adds an optimizer state of this name to the layout of the rows, unless it is there already.
  // By default it has an element for each weight. Adding one throws if the table has rows.
  void add_state(const std::string& name, double initial_value,
                 std::optional<int64_t> elements = std::nullopt);

  // Returns the number of eviction groups.
  int group_count() const;

  // Returns the size of a row with all its states.
  size_t row_bytes() const { return row_bytes_; }

  // Returns the random numbers that a row's initial values are drawn from.
  Random random_of(int64_t id) const { return random_.fork(id); }

  // Returns how many elements lie between the start of a row and this state.
  int64_t state_offset(std::string_view name) const;

  // Sets `rows` to the weights of `ids`, as [n, width]. It makes no row.
  void read(std::span<const int64_t> ids, Absent absent, Tensor& rows,
            ThreadTeam& team = ThreadTeam::alone()) const;

  // Finds or makes the rows that this step trains, and records their use. The ids must be distinct,
  // and ids[i] was seen counts[i] times. Sets rows[i] to the start of its row, which stays valid
  // until the step ends, or to null if the id is not admitted.
  void find_for_update(std::span<const int64_t> ids, std::span<const int64_t> counts,
                       std::vector<std::byte*>& rows);

  // Lays the rows out as show_click.h says. Call it before the table has any.
  void count_shows() { counts_shows_ = true; }

  // Makes an id without a row read as its initial value, whatever a reader asks for.
  void keep_initial_values() { keeps_initial_values_ = true; }

  // Advances the clock, and evicts rows unless eviction is deferred.
  void end_step();

  // Leaves eviction to the owner's calls of `evict`. A trainer's copy of a table needs this,
  // because its rows must stay until their changes have been sent.
  void defer_eviction() { defers_eviction_ = true; }

  // Brings each eviction group within its part of max_rows, by dropping the rows that were trained
  // longest ago.
  void evict();

  void shrink(const ShrinkOptions& options);

  // Sets the new score of the rows that the filter keeps to 0.
  void mark_saved(const RowFilter& filter);

  // Drops every row and every waiting id, and sets the clock to 0.
  void clear();

  // Copies out up to page_rows() rows of one shard, starting at its row number `first_row`.
  TablePage page(int shard, int64_t first_row, bool for_training = false) const;
  static int64_t page_rows(DataType dtype, int64_t width);

  // Sets the page's rows, whether or not the limits would admit them. It takes those of the page's
  // states that the table has, and ignores the others.
  void assign(const TablePage& page);
  void set_clock(int64_t clock);

  // Fixes the table as it is now, between two steps, for another thread to write. A delta has only
  // what has changed since the last snapshot, or since `mark_unchanged`. TableSnapshot explains the
  // limit.
  std::shared_ptr<TableSnapshot> snapshot(bool is_delta, int64_t least_copy_limit);
  void mark_unchanged();

  // Makes `read` and `contains` answer from these rows. The table can then only be read.
  void read_from(std::shared_ptr<const StoredRows> rows) { stored_ = std::move(rows); }

 private:
  friend class TableSnapshot;

  struct Usage {
    int64_t last_step;
    uint32_t sightings;
    uint32_t idle_periods;  // The periods that have ended since the row was last trained.
  };

  // The index gives each id a row number, and the slabs hold the rows in that order. A slab has the
  // Usage of all its rows first, so that rows of 16 floats start on cache lines.
  struct Shard {
    IdIndex index;
    std::vector<std::byte*, PackedAllocator<std::byte*>> slabs;
  };

  // Where one row and its Usage are in memory.
  struct Entry {
    std::byte* row = nullptr;
    Usage* usage = nullptr;
  };

  // A row that is on its way into a page.
  struct RowView {
    int64_t id = 0;
    const std::byte* row = nullptr;
    Usage usage = {};
  };

  // How a shard differs from the last snapshot, apart from the rows that steps have trained. Those
  // are known by their `last_step`.
  struct ShardChanges {
    bool is_rewritten = true;  // Whether any row may differ.
    size_t old_rows = 0;       // How many of the snapshot's rows are left. They come first.
    std::vector<int64_t> removed = {};  // The ids of its other rows.
  };

  // An optimizer state, such as Adagrad's sum of squares.
  struct State {
    std::string name;
    double initial_value;
    int64_t offset;  // The elements between the start of a row and this state.
    int64_t width;
  };

  size_t weight_bytes() const { return width_ * element_size(dtype_); }
  size_t slab_rows() const { return size_t{1} << slab_bits_; }
  Entry entry_at(const Shard& shard, size_t number) const {
    std::byte* slab = shard.slabs[number >> slab_bits_];
    const size_t row_in_slab = number & (slab_rows() - 1);
    return {slab + slab_rows() * sizeof(Usage) + row_in_slab * row_bytes_,
            reinterpret_cast<Usage*>(slab) + row_in_slab};
  }
  void lay_out_rows();
  Entry find_or_create(int64_t id);
  void read_into(std::span<const int64_t> ids, Absent absent, std::byte* out) const;
  void write_initial_weights(int64_t id, std::byte* row) const;
  void locate(std::span<const int64_t> ids, bool to_train, Entry* entries) const;
  TablePage page_of(int shard, std::span<const RowView> rows, bool for_training) const;

  // Call the first before rows of the shard change other than in a step.
  void prepare_rewrite(int shard);
  void copy_all_for_snapshot();

  bool admits_all() const { return limits_.min_count <= 1 && limits_.probability == 1; }
  std::byte* admit(int64_t id, int64_t sightings);
  std::optional<int64_t> counts_offset() const;
  bool decay_and_judge(std::byte* row, int64_t offset, const ShrinkOptions& options) const;
  void evict_from_group(int group, int groups, int64_t cap);
  template <typename Keep>
  void retain(int shard_number, Keep keep);
  void drop_replaced(const TablePage& page);

  DataType dtype_;
  int64_t width_;
  size_t row_bytes_ = 0;
  int slab_bits_ = 0;  // A slab holds 2 to this power of rows.
  Distribution initial_;
  Random random_;
  TableLimits limits_;
  bool defers_eviction_ = false;
  bool counts_shows_ = false;
  bool keeps_initial_values_ = false;
  int64_t clock_ = 0;
  std::vector<State> states_;
  std::vector<Shard> shards_;
  std::vector<PendingIds> pending_;  // One for each shard.
  bool may_have_pending_;            // While it is false, each new row is spared a cache miss.
  SlabPool slabs_;
  std::unique_ptr<Mutex> slabs_mutex_ = std::make_unique<Mutex>();  // Held to take a slab.

  std::vector<ShardChanges> changes_;
  int64_t unchanged_clock_ = 0;              // The clock at the last snapshot.
  std::shared_ptr<TableSnapshot> snapshot_;  // It is null unless one is being written.
  std::shared_ptr<const StoredRows> stored_;
};

// Returns how many eviction groups share a table's cap. Shard s is in group s % groups. A group's
// part of the cap is large enough that no group fills up long before the table does.
int eviction_group_count(int64_t max_rows);

// These throw if an option is out of range.
void check_limits(const TableLimits& limits);
void check_shrink(const ShrinkOptions& options);
void check_filter(const RowFilter& filter);

// Throws unless a page can have this shard and clock.
void check_shard_and_clock(int shard, int64_t clock);

// Throws unless the page's tensors fit each other and a table of this type and width.
void check_page(const TablePage& page, DataType dtype, int64_t width);

}  // namespace flotilla
