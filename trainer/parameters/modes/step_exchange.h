// A trainer's half of each update mode.
#pragma once

#include "flotilla/trainer/parameters/communicator.h"

namespace flotilla {

// Reads before every step and pushes after it. That serves sync, half-async and ssp, which differ
// only in when the servers answer. Between two flushes, all steps are of one program.
class StepExchange {
 public:
  explicit StepExchange(Communicator& servers) : servers_(servers) {}
  virtual ~StepExchange() = default;

  // A step may read several times.
  virtual void read(int /*program*/, std::span<const DenseRead> dense,
                    std::span<const RowsRead> lookups) {
    servers_.read(dense, lookups);
  }

  virtual void finish_step(const StepResult& result) { servers_.push(result); }

  // Whether every step so far is in a Push, sent or not.
  virtual bool is_between_pushes() const { return true; }

  // Sends whatever has been kept back.
  virtual void flush() {}

 protected:
  Communicator& servers() const { return servers_; }

 private:
  Communicator& servers_;
};

std::unique_ptr<StepExchange> make_async_exchange(Communicator& servers, int64_t merge_steps);

// Program i keeps its own copies of the parameters in scopes[i].
std::unique_ptr<StepExchange> make_geo_exchange(Communicator& servers, int64_t geo_steps,
                                                std::vector<Scope> scopes);

}  // namespace flotilla
