#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "flotilla/runtime/id_index.h"
#include "flotilla/runtime/random.h"
#include "flotilla/runtime/sparse_rows.h"

namespace flotilla {

// An embedding table over any 64-bit id. A row is made when it is first updated, and its initial
// value depends on the random key and the id alone.
//
// A row holds `width` weights and then `width` elements for each optimizer state. Rows live in
// slabs and never move. Any number of threads may read a table that none is changing.
class SparseTable {
 public:
  enum class Absent { kInitialValue, kZero };

  SparseTable(DataType dtype, int64_t width, Distribution initial = {}, Random random = Random(0));

  DataType dtype() const { return dtype_; }
  int64_t width() const { return width_; }
  int64_t size() const;

  // Gives every row a state of this name, unless it has one. The table must be empty.
  void add_state(const std::string& name, double initial_value);

  // How many elements lie between the start of a row and this state.
  int64_t state_offset(std::string_view name) const;

  // rows = the weights of `ids`, as [n, width].
  void read(std::span<const int64_t> ids, Absent absent, Tensor& rows) const;

  // rows[i] = the start of the row of ids[i], which is made if need be.
  void find_or_create(std::span<const int64_t> ids, std::vector<std::byte*>& rows);

  std::vector<std::string> state_names() const;

  // Sets these rows. Each has its weights and then these states, of which the table takes those it
  // has.
  void assign(const SparseRows& rows, const std::vector<std::string>& states = {});

  // Forgets every row.
  void clear();

  // Up to page_rows() rows of one virtual shard, from the `first_row`th that was made.
  SparseRows page(int shard, int64_t first_row, bool with_states = false) const;
  static int64_t page_rows(DataType dtype, int64_t width);

 private:
  struct Shard {
    IdIndex index;
    std::vector<std::unique_ptr<std::byte[]>> slabs;
  };
  struct State {
    std::string name;
    double initial_value;
  };

  size_t weight_bytes() const;
  std::byte* row_address(const Shard& shard, uint32_t number) const;
  std::byte* create(int64_t id);
  void write_initial_weights(int64_t id, std::byte* row) const;
  void locate(std::span<const int64_t> ids, std::byte** rows) const;

  DataType dtype_;
  int64_t width_;
  size_t row_bytes_;
  Distribution initial_;
  Random random_;
  std::vector<State> states_;
  std::vector<Shard> shards_;
};

}  // namespace flotilla
