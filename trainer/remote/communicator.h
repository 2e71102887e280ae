#pragma once

#include <memory>
#include <span>
#include <vector>

#include "flotilla/pserver/client.h"
#include "flotilla/trainer/remote/placement.h"

namespace flotilla {

// A trainer's view of the servers: whole parameters, tables and steps. Ops find it in their scope.
// Use it from one thread at a time.
class Communicator : public Resource {
 public:
  static constexpr const char* kScopeName = "@COMMUNICATOR@";

  struct DenseRead {
    const PlacedParameter* parameter;
    Tensor* value;
  };
  struct RowsRead {
    const PlacedParameter* table;
    const Tensor* ids;
    Tensor* rows;
    bool absent_is_zero;
  };
  struct Gradient {
    const PlacedParameter* parameter;
    const Value* value;
  };

  // Returns when every server has welcomed this rank.
  Communicator(Job job, int rank, Placement placement,
               std::shared_ptr<const Cancellation> cancellation);

  const Placement& placement() const { return placement_; }
  const PlacedParameter& placed(std::string_view name) const;

  // One round trip for all of these, as they are once this trainer's last step has been applied.
  void read(std::span<const DenseRead> dense, std::span<const RowsRead> lookups = {});

  // See SparseTable::page.
  SparseRows read_page(const PlacedParameter& table, int shard, int64_t first_row);

  // Sends this trainer's share of a step.
  void push(std::span<const Gradient> gradients, int64_t examples);

  // These return when every trainer that has not stopped has made the same call.
  void barrier();
  std::vector<Tensor> all_gather(const Tensor& own);

  void stop() { client_.stop(); }
  void abort(const std::string& reason) { client_.abort(reason); }

 private:
  // For each server, the positions in a list of ids of those that it owns.
  using Routes = std::vector<std::vector<int64_t>>;

  void route(const Tensor& ids, Routes& routes) const;
  Tensor share_of(const Tensor& rows, const Routes& routes, int server) const;
  proto::Read& read_request(Message& message) const;
  std::vector<Tensor> collective(proto::Collective::Kind kind, std::vector<Tensor> own);

  Client client_;
  Placement placement_;
  int64_t step_ = 0;
  int64_t collective_number_ = 0;
  std::vector<Routes> lookup_routes_;  // These two keep their memory between steps.
  Routes push_routes_;
};

}  // namespace flotilla
