#pragma once

#include <algorithm>

#include "flotilla/pserver/protocol/job.h"
#include "flotilla/tests/pserver/membership/tallied_values.h"

namespace flotilla::simulation {

// Sends the requests that a slice's loop would: it resumes, and then takes steps, with a shrink
// after every few. Each gradient depends on all the values that were read for it.
class SliceProgram {
 public:
  // The slices have different numbers of batches, as those of real data do.
  static constexpr int kMostBatches = 24;
  static int batches_of(int slice) { return kMostBatches - slice % 2; }

  SliceProgram(const Job& job, int slice) : job_(job), slice_(slice) {}

  // Takes every partition's answer to the last requests, and returns the next ones, which go to
  // every partition. Only the last of them has an answer. There are none once the slice is done.
  std::vector<Message> advance(const std::vector<Message>& answers) {
    requests_.clear();
    if (answers.empty()) {
      join_collective(proto::Collective::BARRIER);
      return requests_;
    }
    const proto::Envelope& first = answers.front().envelope;
    if (first.has_stopped()) return {};
    if (first.has_values()) push(answers);
    if (first.has_load_result()) resume(answers);
    if (first.has_released()) step_ = first.released().clock();
    if (first.has_released() && job_.has_slices && !std::exchange(has_resumed_, true)) {
      add().mutable_load_checkpoint();
      return requests_;
    }
    if (job_.has_slices) report_position();
    go_on();
    return requests_;
  }

 private:
  static constexpr int kBatchesBetweenShrinks = 8;

  proto::Envelope& add() { return requests_.emplace_back().envelope; }

  void join_collective(proto::Collective::Kind kind) {
    proto::Collective& collective = *add().mutable_collective();
    collective.set_kind(kind);
    collective.set_number(collectives_++);
  }

  void resume(const std::vector<Message>& answers) {
    const auto progress = [](const Message& answer) {
      const proto::PositionReport& report = answer.envelope.load_result().position_report();
      return std::tuple(report.number() != 0, report.pushes(), report.collectives());
    };
    const proto::PositionReport& report =
        std::ranges::min_element(answers, {}, progress)->envelope.load_result().position_report();
    if (report.number() == 0) return;
    reports_ = report.number();
    step_ = report.step();
    pushes_ = report.pushes();
    collectives_ = report.collectives();
  }

  void push(const std::vector<Message>& answers) {
    int64_t gradient = slice_;
    for (const Message& answer : answers)
      gradient = mixed(gradient, answer.envelope.values().sizes(0));
    proto::Push& push = *add().mutable_push();
    push.set_examples(gradient);
    push.set_merged(int64_t{slice_} * kMostBatches + pushes_);
    push.set_step(step_++);
    push.set_number(pushes_++);
  }

  void report_position() {
    proto::PositionReport& report = *add().mutable_position_report();
    report.set_number(++reports_);
    report.set_step(step_);
    report.set_pushes(pushes_);
    report.set_collectives(collectives_);
  }

  void go_on() {
    const bool has_ended = pushes_ == batches_of(slice_);
    const int64_t shrinks_due = (has_ended ? kMostBatches : pushes_) / kBatchesBetweenShrinks;
    if (collectives_ <= shrinks_due) return join_collective(proto::Collective::SHRINK);
    if (has_ended) {
      add().mutable_stop();
      return;
    }
    proto::Read& read = *add().mutable_read();
    read.set_step(step_);
    read.set_is_for_step(true);
  }

  const Job& job_;
  const int slice_;
  std::vector<Message> requests_;
  bool has_resumed_ = false;
  int64_t step_ = 0;
  int64_t pushes_ = 0;
  int64_t collectives_ = 0;
  int64_t reports_ = 0;
};

}  // namespace flotilla::simulation
