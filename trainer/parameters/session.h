#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "flotilla/trainer/parameters/modes/step_exchange.h"

namespace flotilla {

// One trainer's dealings with the servers. The threads of a ParallelExecutor may read at once.
class Session {
 public:
  using MakeExchange = std::function<std::unique_ptr<StepExchange>(Communicator&)>;

  Session(Job job, int rank, std::shared_ptr<const Cancellation> cancellation,
          const MakeExchange& make_exchange)
      : servers_(std::move(job), rank, std::move(cancellation)),
        exchange_(make_exchange(servers_)) {}

  // For a step of this program, or else of the newest values, for evaluation.
  void read(std::optional<int> program, std::span<const DenseRead> dense,
            std::span<const RowsRead> lookups = {});

  void finish_step(const StepResult& result);

  // For all that is not a step. Whatever the mode has kept back is sent first.
  Communicator& flushed();

  // For what sends nothing.
  Communicator& servers() { return servers_; }

  bool is_between_pushes() const { return exchange_->is_between_pushes(); }

  void abort(const std::string& reason) { servers_.abort(reason); }

 private:
  void turn_to(int program);

  std::mutex reading_;
  Communicator servers_;
  std::unique_ptr<StepExchange> exchange_;
  int program_ = 0;
};

// Ties a scope to a session. Ops find it in their scope.
struct RemoteScope {
  static std::shared_ptr<RemoteScope> of(const Scope& scope) {
    return find_resource<RemoteScope>(scope);
  }

  // Throws if the servers hold nothing of this name and kind for the scope.
  const PlacedParameter& placed(std::string_view name, std::optional<VarKind> kind = {}) const;

  std::shared_ptr<Session> session;
  Placement placement;  // Only of what the scope's own programs use.
};

}  // namespace flotilla
