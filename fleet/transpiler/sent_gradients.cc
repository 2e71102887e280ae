#include "flotilla/fleet/transpiler/sent_gradients.h"

#include <algorithm>

#include "flotilla/ops/optimizers/optimizer_spec.h"
#include "flotilla/ops/passes/batch_analysis.h"

namespace flotilla {
namespace {

void defer_norm_clips(const BlockDesc& block, SentGradients& sent) {
  std::map<std::string, std::string> unclipped;
  const auto origin_of = [&](const std::string& name) {
    return unclipped.contains(name) ? unclipped.at(name) : name;
  };
  for (const OpDesc& op : block.ops) {
    if (op.type != "clip_by_norm" || op.role != OpRole::kOptimize) continue;
    Names gradients = names_in(op.inputs, "X");
    for (size_t i = 0; i < gradients.size(); ++i)
      unclipped[names_in(op.outputs, "Out").at(i)] = gradients[i] = origin_of(gradients[i]);
    sent.clips.emplace_back(std::move(gradients), attr<double>(op, "max_norm"));
  }
  for (auto& [parameter, gradient] : sent.gradients) gradient = origin_of(gradient);
}

bool are_sums(const BlockDesc& block, const SentGradients& sent) {
  const BatchDependences dependences = analyse_batch_dependence(block);
  const bool is_sum = dependences.at(sent.gradients.begin()->second) == BatchDependence::kSum;
  for (const auto& [parameter, gradient] : sent.gradients) {
    const BatchDependence found = dependences.at(gradient);
    const bool is_mean = found == BatchDependence::kMean || found == BatchDependence::kNone;
    if (is_sum ? found == BatchDependence::kSum : is_mean) continue;
    fail_argument(
        "the gradient of {} is neither a sum nor a mean over the examples, so sync trainers cannot "
        "give what one process would on their joined batches; make the loss one or the other, or "
        "set the strategy's loss_per_trainer to average the trainers' own gradients",
        quote(parameter));
  }
  return is_sum;
}

}  // namespace

SentGradients gradients_to_send(const JobPlan& plan, const BlockDesc& block) {
  SentGradients sent{trained_parameters(block)};
  if (const std::optional<std::string> loss = loss_of(block))
    sent.batch = batch_variable(block, *loss);
  if (plan.job.mode != Mode::kSync || plan.job.trainer_count == 1) return sent;
  defer_norm_clips(block, sent);
  sent.is_sum = !plan.strategy.loss_per_trainer && are_sums(block, sent);
  return sent;
}

}  // namespace flotilla
