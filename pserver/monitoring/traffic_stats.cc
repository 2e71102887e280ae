#include "flotilla/pserver/monitoring/traffic_stats.h"

#include <algorithm>

#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

int64_t tensor_bytes_in(const Message& message) {
  int64_t bytes = 0;
  for (const Tensor& tensor : message.tensors) bytes += std::ssize(bytes_of(tensor));
  return bytes;
}

// A peer's numbers have yet to be checked, so sums wrap.
int64_t wrapping_sum(int64_t a, uint64_t b) { return static_cast<int64_t>(a + b); }

}  // namespace

void TrafficStats::note_request(int rank, const Message& request, double now) {
  Trainer& trainer = trainers_[rank];
  proto::TrainerStatus& sums = trainer.sums;
  sums.set_bytes_received(sums.bytes_received() + tensor_bytes_in(request));
  if (request.envelope.has_position_report()) {
    // A slice may have repeated steps, and a new replica has not seen the earlier ones.
    if (request.envelope.has_route())
      sums.set_step(request.envelope.position_report().position().steps());
    return;
  }
  if (!request.envelope.has_push()) {
    trainer.waiting_since = now;
    trainer.step_to_read = request.envelope.read().step();
    return;
  }
  const proto::Push& push = request.envelope.push();
  const uint64_t steps = uint64_t{1} + push.merged() + push.local_steps();
  sums.set_step(wrapping_sum(sums.step(), steps));
  sums.set_steps(wrapping_sum(sums.steps(), steps));
  sums.set_examples(wrapping_sum(sums.examples(), push.examples()));
  trainer.last_step = now;
  const auto* basis = std::ranges::find(trainer.recent_reads, push.step(), &StepRead::step);
  if (basis == trainer.recent_reads.end()) return;
  sums.set_pushes(sums.pushes() + 1);
  sums.set_staleness(sums.staleness() + updates_ - basis->updates);
}

void TrafficStats::note_answer(int rank, const Message& answer, double now) {
  Trainer& trainer = trainers_[rank];
  proto::TrainerStatus& sums = trainer.sums;
  sums.set_bytes_sent(sums.bytes_sent() + tensor_bytes_in(answer));
  sums.set_seconds_waited(sums.seconds_waited() + now - trainer.waiting_since.value_or(now));
  trainer.waiting_since.reset();
  if (answer.envelope.has_load_result())
    sums.set_step(answer.envelope.load_result().position_report().position().steps());
  if (answer.envelope.has_values() && trainer.recent_reads[0].step != trainer.step_to_read)
    trainer.recent_reads = {StepRead{trainer.step_to_read, updates_}, trainer.recent_reads[0]};
}

void TrafficStats::note_loss(int rank, double now, double seconds_silent) {
  note_answer(rank, {}, now);
  trainers_[rank].lost_at = now - seconds_silent;
}

void TrafficStats::note_checkpoint(double now) {
  ++checkpoints_;
  last_checkpoint_ = now;
}

proto::ServerStatus TrafficStats::status(double now) const {
  proto::ServerStatus status;
  status.set_seconds_up(now);
  status.set_updates(updates_);
  status.set_checkpoints_saved(checkpoints_);
  status.set_checkpoint_age_seconds(now - last_checkpoint_);
  for (const Trainer& trainer : trainers_) {
    proto::TrainerStatus& one = *status.add_trainers() = trainer.sums;
    one.set_state(trainer.waiting_since ? one.WAITING : one.WORKING);
    one.set_seconds_waited(one.seconds_waited() + now - trainer.waiting_since.value_or(now));
    if (trainer.last_step) one.set_seconds_since_step(now - *trainer.last_step);
    if (trainer.lost_at) one.set_seconds_since_heard(now - *trainer.lost_at);
  }
  return status;
}

}  // namespace flotilla
