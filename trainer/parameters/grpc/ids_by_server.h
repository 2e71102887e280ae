#pragma once

#include <span>
#include <vector>

#include "flotilla/runtime/desc.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

// Says which server owns each of a list of ids, and moves rows between that list and the servers'
// parts of it. With one server it keeps nothing, and copies nothing.
class IdsByServer {
 public:
  explicit IdsByServer(int servers) : positions_(servers) {}

  // Replaces the list. The memory of the last one is used again.
  void group(const VarDesc& table, const Tensor& ids);

  int servers() const { return static_cast<int>(positions_.size()); }
  int64_t count_of(int server) const;

  // Returns where in the whole list one of a server's ids is.
  int64_t position_of(int server, int64_t own_position) const;

  // Returns the server's part of a tensor that has a row for each id.
  Tensor part_of(const Tensor& rows, int server) const;

  // Does the reverse, with a part from each server.
  void join(std::span<const Tensor> parts, Tensor& rows) const;

 private:
  std::vector<std::vector<int64_t>> positions_;  // For each server, those of the ids that it owns.
  std::vector<int> shards_;                      // It is kept only for its memory.
  int64_t count_ = 0;
};

}  // namespace flotilla
