#pragma once

#include <deque>

#include "flotilla/pserver/protocol/message.h"

namespace flotilla {

// Remembers what one slice has read for its last two sync steps.
//
// A trainer may be lost when its Push has reached only some servers, which then apply the step. The
// slice's next owner must compute the same gradients for the others, so it needs the values from
// before that step.
class StepReads {
 public:
  static constexpr int64_t kStepsKept = 2;

  void remember(const Message& request, const Message& answer);

  // Returns null unless the same Read has been answered for the same step.
  const Message* answer_to(const Message& request) const;

  // These write and read one rank's part of a DispatcherState message.
  void save(proto::DispatcherState::Rank& saved, std::vector<Tensor>& payload) const;
  void restore(const proto::DispatcherState::Rank& saved, std::span<const Tensor> payload);

 private:
  struct Exchange {
    Message request;
    Message answer;
  };

  std::deque<Exchange> exchanges_;  // The oldest comes first.
};

}  // namespace flotilla
