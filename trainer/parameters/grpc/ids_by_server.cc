#include "flotilla/trainer/parameters/grpc/ids_by_server.h"

#include "flotilla/pserver/protocol/payload.h"
#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/runtime/base/copy_row.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// Makes `tensor` like `model`, but with this many rows, and returns its bytes.
std::byte* overwrite_with_rows(Tensor& tensor, const Tensor& model, int64_t rows) {
  Shape shape = model.shape();
  shape[0] = rows;
  return overwrite_bytes(tensor, model.dtype(), shape).data();
}

}  // namespace

void IdsByServer::group(const VarDesc& table, const Tensor& ids) {
  count_ = ids.size();
  if (servers() == 1) return;
  for (std::vector<int64_t>& positions : positions_) {
    positions.clear();
    positions.reserve(count_ / servers() * 9 / 8);
  }
  shards_.resize(count_);
  shards_of_ids(ids.values<int64_t>(), shards_.data());
  const ShardMap map(table, servers());
  for (int64_t position = 0; position < count_; ++position)
    positions_[map.server_of(shards_[position])].push_back(position);
}

int64_t IdsByServer::count_of(int server) const {
  return servers() == 1 ? count_ : std::ssize(positions_[server]);
}

int64_t IdsByServer::position_of(int server, int64_t own_position) const {
  return servers() == 1 ? own_position : positions_[server][own_position];
}

Tensor IdsByServer::part_of(const Tensor& rows, int server) const {
  if (servers() == 1) return rows;
  Tensor part;
  std::byte* to = overwrite_with_rows(part, rows, count_of(server));
  const std::byte* from = bytes_of(rows).data();
  const size_t bytes = row_bytes(rows);
  for (const int64_t position : positions_[server])
    copy_row(std::exchange(to, to + bytes), from + position * bytes, bytes);
  return part;
}

void IdsByServer::join(std::span<const Tensor> parts, Tensor& rows) const {
  if (servers() == 1) {
    rows = parts.front();
    return;
  }
  std::byte* to = overwrite_with_rows(rows, parts.front(), count_);
  const size_t bytes = row_bytes(rows);
  for (int server = 0; server < servers(); ++server) {
    const std::byte* from = bytes_of(parts[server]).data();
    for (const int64_t position : positions_[server])
      copy_row(to + position * bytes, std::exchange(from, from + bytes), bytes);
  }
}

}  // namespace flotilla
