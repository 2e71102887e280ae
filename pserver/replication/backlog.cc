#include "flotilla/pserver/replication/backlog.h"

#include <algorithm>

#include "flotilla/pserver/partition/step_reads.h"

namespace flotilla {

void Backlog::add(int slice, Message entry) {
  const proto::Envelope& head = entry.envelope;
  const bool is_of_a_step =
      head.has_read() || head.has_push() || head.has_clip() || head.has_position_report();
  if (head.has_read()) {
    last_read_steps_[slice] = head.read().step();
    newest_step_ = std::max(newest_step_, head.read().step());
  }
  entries_.push_back({slice, std::move(entry)});
  if (!is_of_a_step) return apply_all();
  while (!entries_.empty()) {
    const Entry& first = entries_.front();
    const int64_t step = first.message.envelope.read().step();
    if (!first.message.envelope.has_read() || newest_step_ > step + StepReads::kStepsKept) {
      apply_first();
    } else if (last_read_steps_[first.slice] >= step + StepReads::kStepsKept) {
      entries_.pop_front();
    } else {
      return;
    }
  }
}

void Backlog::apply_all() {
  while (!entries_.empty()) apply_first();
}

void Backlog::apply_first() {
  Entry first = std::move(entries_.front());
  entries_.pop_front();
  apply_(first.slice, std::move(first.message));
}

}  // namespace flotilla
