#include "flotilla/trainer/parameters/in_process_checkpoints.h"

namespace flotilla {

// The caller may catch the error, as of a full disk, and go on to a later checkpoint.
template <typename Action>
auto InProcessCheckpoints::abandoning_on_error(Action action) {
  try {
    return action();
  } catch (...) {
    coordinator_.abandon_checkpoint();
    throw;
  }
}

InProcessCheckpoints::InProcessCheckpoints(const CheckpointOptions& options, Partition values,
                                           std::shared_ptr<const StepCount> steps)
    : steps_(std::move(steps)),
      counts_(1),
      storage_(options, std::move(values)),
      coordinator_(counts_, storage_,
                   {[this](int /*rank*/, const auto& answer) { last_answer_ = answer; }}) {}

proto::Candidates InProcessCheckpoints::claim(const proto::ClaimFolder& request) {
  return coordinator_.claim(request);
}

Restored InProcessCheckpoints::load(const proto::LoadCheckpoint& request) {
  return Restored::from(coordinator_.load(0, request));
}

void InProcessCheckpoints::report_position(SavedPosition position) {
  Message report = position_report_message(std::move(position), ++reports_);
  const RequestCounts& counts = updated_counts();
  report.envelope.mutable_position_report()->set_pushes(counts.pushes);
  report.envelope.mutable_position_report()->set_collectives(counts.collectives);
  coordinator_.record_position(0, std::move(report));
}

proto::PauseResult InProcessCheckpoints::pause(proto::Pause::Reason reason) {
  updated_counts();
  return abandoning_on_error([&] {
    coordinator_.pause(0, reason);
    coordinator_.advance({InactiveRanks(1)});
    return last_answer_;
  });
}

proto::Commit InProcessCheckpoints::write_parts(const proto::WritePart& order) {
  return abandoning_on_error([&] {
    proto::Commit parts;
    *parts.add_parts() = coordinator_.write_part(order, false).value_or(proto::CheckpointPart());
    return parts;
  });
}

proto::PauseResult InProcessCheckpoints::commit(const proto::Commit& parts) {
  return abandoning_on_error([&] {
    coordinator_.commit(0, parts);
    return last_answer_;
  });
}

proto::CheckpointStatus InProcessCheckpoints::status() {
  return abandoning_on_error([&] {
    coordinator_.poll();
    return coordinator_.status();
  });
}

void InProcessCheckpoints::note_shrink() { coordinator_.note_shrink(counts_[0].collectives++); }

RequestCounts& InProcessCheckpoints::updated_counts() {
  counts_[0].pushes = steps_->in_this_run;
  return counts_[0];
}

}  // namespace flotilla
