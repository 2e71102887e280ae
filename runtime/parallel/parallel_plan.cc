#include "flotilla/runtime/parallel/parallel_plan.h"

#include <algorithm>

#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/base/spare_core.h"
#include "flotilla/runtime/execution/feed_fetch_ops.h"
#include "flotilla/runtime/parallel/batch_pieces.h"
#include "flotilla/runtime/program/training_pass.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

struct Parts {
  BlockDesc before;
  BlockDesc each;
  BlockDesc after;
  NameSet crossing;
};

NameSet parameter_gradients(const BlockDesc& block) {
  NameSet names;
  for (const auto& [name, var] : block.vars) {
    if (var.is_parameter) names.insert(gradient_name(name));
  }
  return names;
}

// A single place refreshes stored values itself, so that its reads can share a round trip.
Parts cut_in_three(const BlockDesc& whole, int places) {
  Parts parts{{whole.vars, {}}, {whole.vars, {}}, {whole.vars, {}}, {}};
  const NameSet gradients = parameter_gradients(whole);
  NameSet written_late;
  const auto is_stored = [&](const std::string& name) { return var_in(whole, name).persistable; };
  const auto is_late = [&](const std::string& name) {
    return gradients.contains(name) || written_late.contains(name);
  };
  NameSet used_in_place;  // By ops that do not move to the front, which none may overtake.
  const auto is_used_in_place = [&](const std::string& name) {
    return used_in_place.contains(name);
  };
  for (const OpDesc& op : whole.ops) {
    const Names variables = all_variables(op);
    const bool only_refreshes = std::ranges::all_of(variables, is_stored);
    const bool would_overtake = std::ranges::any_of(all_outputs(op), is_used_in_place);
    if (op.role == OpRole::kOptimize || op.role == OpRole::kLearningRate ||
        op_registry().find(op.type).has_side_effect ||
        std::ranges::any_of(all_inputs(op), is_late) ||
        (only_refreshes && would_overtake && places == 1)) {
      for (const std::string& name : all_inputs(op)) {
        if (!is_stored(name) && !written_late.contains(name)) parts.crossing.insert(name);
      }
      for (const std::string& name : all_outputs(op)) written_late.insert(name);
      parts.after.ops.push_back(op);
    } else if (std::ranges::none_of(all_outputs(op), is_stored)) {
      parts.each.ops.push_back(op);
    } else if (only_refreshes && would_overtake) {
      fail_argument("{} changes what an earlier op uses, so it cannot run on several places",
                    signature(op));
    } else if (only_refreshes) {
      (places == 1 ? parts.each : parts.before).ops.push_back(op);
      continue;
    } else {
      fail_argument("{} stores what it computes from the batch, so it cannot run on several places",
                    signature(op));
    }
    used_in_place.insert(variables.begin(), variables.end());
  }
  return parts;
}

// A reader keeps the variable from being fused away, and brings it from a device.
void keep_visible(BlockDesc& block, const std::string& name, bool has_device) {
  VarDesc copy = var_in(block, name);
  copy.name = place_result_name(name);
  if ((copy.kind != VarKind::kTensor && !has_device) || block.vars.contains(copy.name)) return;
  declare_var(block, copy);
  block.ops.push_back(fetch_op(name, copy.name));
}

}  // namespace

ParallelPlan::ParallelPlan(const Program& program, const Scope& scope, const Names& feeds,
                           const Names& fetches, const std::vector<Place>& places,
                           Precision precision) {
  const bool has_device = std::ranges::any_of(places, PlaceAccess::backend);
  if (has_device && places.size() == 1) {
    whole_ = std::make_unique<PreparedBlock>(program, 0, scope, feeds, fetches, precision,
                                             places.front());
    return;
  }
  // What weighs the gradients is fetched too, or it might not be computed.
  const std::optional<std::string> loss = loss_of(global_block_of(program));
  const std::optional<std::string> examples =
      loss ? batch_variable(global_block_of(program), *loss) : std::nullopt;
  Names wanted = fetches;
  if (examples) wanted.push_back(*examples);
  const BlockDesc whole = adapt_block(program, 0, scope, feeds, wanted);
  Parts parts = cut_in_three(whole, static_cast<int>(places.size()));
  const NameSet gradients = parameter_gradients(whole);
  std::vector<std::optional<std::string>> batches;
  for (const std::string& name : parts.crossing) {
    crossings_.push_back({var_in(whole, name)});
    const std::optional<std::string> batch =
        gradients.contains(name) ? examples : batch_variable(whole, name);
    keep_visible(parts.each, name, has_device);
    if (batch) keep_visible(parts.each, *batch, has_device);
    batches.push_back(batch);
  }

  before_ = std::make_unique<PreparedBlock>(parts.before, program, scope, Names(), 0,
                                            Precision::kFull, places.front());
  for (uint64_t place = 0; place < places.size(); ++place) {
    // Each place has random numbers of its own.
    const Program seeded =
        ProgramAccess::make({.random_seed = program.random_seed() + (place << 48)});
    PreparedBlock& block = places_.emplace_back(parts.each, seeded, scope, feed_source_names(feeds), 0,
                                                precision, places[place]);
    for (size_t i = 0; i < crossings_.size(); ++i) {
      crossings_[i].values.push_back(&block.value(crossings_[i].var.name));
      if (const std::optional<std::string>& batch = batches[i])
        crossings_[i].batches.push_back(&block.value(*batch));
    }
  }
  after_ = std::make_unique<PreparedBlock>(parts.after, program, scope,
                                           Names(parts.crossing.begin(), parts.crossing.end()),
                                           fetches.size(), Precision::kFull, places.front());
}

std::vector<Tensor> ParallelPlan::run(const std::vector<Feed>& pieces, ThreadTeam& team) {
  count_profiled_step();
  if (whole_) {
    whole_->run(pieces.front());
    return whole_->take_fetched();
  }
  before_->run();
  team.run(static_cast<int>(pieces.size()), [&](int place) { places_[place].run(pieces[place]); });
  if (pieces.size() > 1) SpareCoreUse::offer();
  for (size_t i = 0; i < crossings_.size(); ++i)
    merge(crossings_[i], pieces.size(), after_->given(i));
  after_->run();
  return after_->take_fetched();
}

std::optional<Tensor> ParallelPlan::piece_of(const std::string& name, size_t place) {
  for (const Crossing& crossing : crossings_) {
    if (crossing.var.name == name) return crossing.values[place]->tensor;
  }
  return std::nullopt;
}

void ParallelPlan::merge(const Crossing& crossing, size_t places, Value& merged) {
  const ProfiledSpan span("(merging the threads' results)");
  const VarDesc& var = crossing.var;
  if (var.kind == VarKind::kTensor && var.shape[0] == kUnknownDim) {
    std::vector<const Tensor*> pieces(places);
    for (size_t place = 0; place < places; ++place) pieces[place] = &crossing.values[place]->tensor;
    merged.tensor = join_rows(pieces);
    return;
  }
  std::vector<ValueAdder::Term> terms(var.dtype == kInt64 ? 1 : places);
  for (size_t place = 0; place < terms.size(); ++place) {
    const int64_t rows = crossing.batches.empty() ? 1 : row_count(crossing.batches[place]->tensor);
    terms[place] = {crossing.values[place], static_cast<double>(rows)};
  }
  adder_.average(terms, merged);
}

}  // namespace flotilla
