// A trainer's half of each update mode. The server's half is an UpdatePolicy.
#pragma once

#include "flotilla/trainer/parameters/grpc/communicator.h"

namespace flotilla {

// Decides when a trainer reads and pushes. This base class reads before every step and pushes after
// it, which serves sync, half-async and ssp: they differ only in when the servers answer.
// Between two flushes, all steps are of one program.
class StepExchange {
 public:
  explicit StepExchange(Communicator& servers) : servers_(servers) {}
  virtual ~StepExchange() = default;

  // A step may read several times.
  virtual void read(std::span<const DenseRead> dense, std::span<const RowsRead> lookups) {
    servers_.read_for_step(dense, lookups);
  }

  // See ParameterService. These modes bound how stale a step's values are, so what is read early
  // is corrected.
  virtual void read_ahead(std::span<const DenseRead> /*dense*/, std::span<const RowsRead> lookups) {
    servers_.read_rows_early(lookups);
  }

  virtual void finish_step(const StepResult& result) { servers_.push(result); }

  // Returns whether every step so far is in a Push, sent or not.
  virtual bool is_between_pushes() const { return true; }

  // Sends whatever has been kept back, and forgets a read that was begun for the next step.
  virtual void flush() { servers_.send_held_push(); }

 protected:
  Communicator& servers() const { return servers_; }

 private:
  Communicator& servers_;
};

std::unique_ptr<StepExchange> make_async_exchange(Communicator& servers, int64_t merge_steps);

// `local_copies` holds the parameters that the trainer's own programs update.
std::unique_ptr<StepExchange> make_geo_exchange(Communicator& servers, int64_t geo_steps,
                                                Partition local_copies);

}  // namespace flotilla
