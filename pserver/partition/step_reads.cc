#include "flotilla/pserver/partition/step_reads.h"

#include <algorithm>

#include "flotilla/pserver/protocol/payload.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

bool asks_for_the_same(const Message& one, const Message& other) {
  const auto question = [](proto::Read read) {
    read.clear_progress();
    return read.SerializeAsString();
  };
  return question(one.envelope.read()) == question(other.envelope.read()) &&
         std::ranges::equal(one.tensors, other.tensors, have_same_bits);
}

}  // namespace

void StepReads::remember(const Message& request, const Message& answer) {
  const int64_t step = request.envelope.read().step();
  while (!exchanges_.empty() &&
         exchanges_.front().request.envelope.read().step() <= step - kStepsKept)
    exchanges_.pop_front();
  exchanges_.push_back({request, answer});
}

const Message* StepReads::answer_to(const Message& request) const {
  const auto found = std::ranges::find_if(exchanges_, [&](const Exchange& exchange) {
    return asks_for_the_same(exchange.request, request);
  });
  return found == exchanges_.end() ? nullptr : &found->answer;
}

void StepReads::save(proto::DispatcherState::Rank& saved, std::vector<Tensor>& payload) const {
  for (const auto& [request, answer] : exchanges_) {
    *saved.add_step_reads() = append_message(request, payload);
    *saved.add_step_reads() = append_message(answer, payload);
  }
}

void StepReads::restore(const proto::DispatcherState::Rank& saved,
                        std::span<const Tensor> payload) {
  exchanges_.clear();
  for (int at = 0; at + 1 < saved.step_reads_size(); at += 2) {
    exchanges_.push_back({inner_message(saved.step_reads(at), payload),
                          inner_message(saved.step_reads(at + 1), payload)});
  }
}

}  // namespace flotilla
