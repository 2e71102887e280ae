#include "flotilla/runtime/parallel/parallel_plan.h"

#include <algorithm>

#include "flotilla/runtime/base/idle_core.h"
#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/execution/feed_fetch_ops.h"
#include "flotilla/runtime/parallel/batch_pieces.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// A block's ops, split into the three parts that ParallelPlan describes.
struct BlockParts {
  BlockDesc refresh;
  BlockDesc replica;
  BlockDesc update;
  NameSet to_merge;  // The variables that the update takes from the replicas.
};

NameSet parameter_gradients(const BlockDesc& block) {
  NameSet names;
  for (const auto& [name, var] : block.vars) {
    if (var.is_parameter) names.insert(gradient_name(name));
  }
  return names;
}

// With a single place, the replica refreshes the stored values itself, so that all its reads from
// servers can share one round trip.
BlockParts split_block(const BlockDesc& whole, int places) {
  BlockParts parts{{whole.vars, {}}, {whole.vars, {}}, {whole.vars, {}}, {}};
  const NameSet gradients = parameter_gradients(whole);
  NameSet written_by_update;
  const auto is_stored = [&](const std::string& name) { return var_in(whole, name).persistable; };
  const auto is_ready_only_after_merge = [&](const std::string& name) {
    return gradients.contains(name) || written_by_update.contains(name);
  };
  // The variables of the ops so far that do not move to the refresh. An op that writes one of them
  // must not move ahead of those ops.
  NameSet used_so_far;
  const auto is_used_so_far = [&](const std::string& name) { return used_so_far.contains(name); };
  for (const OpDesc& op : whole.ops) {
    const Names variables = all_variables(op);
    const bool only_refreshes = std::ranges::all_of(variables, is_stored);
    const bool would_overtake = std::ranges::any_of(all_outputs(op), is_used_so_far);
    const bool needs_merged_results =
        op.role == OpRole::kOptimize || op.role == OpRole::kLearningRate ||
        op_registry().find(op.type).has_side_effect ||
        std::ranges::any_of(all_inputs(op), is_ready_only_after_merge);
    if (needs_merged_results || (only_refreshes && would_overtake && places == 1)) {
      for (const std::string& name : all_inputs(op)) {
        if (!is_stored(name) && !written_by_update.contains(name)) parts.to_merge.insert(name);
      }
      for (const std::string& name : all_outputs(op)) written_by_update.insert(name);
      parts.update.ops.push_back(op);
    } else if (std::ranges::none_of(all_outputs(op), is_stored)) {
      parts.replica.ops.push_back(op);
    } else if (only_refreshes && would_overtake) {
      fail_argument("{} changes what an earlier op uses, so it cannot run on several places",
                    signature(op));
    } else if (only_refreshes) {
      (places == 1 ? parts.replica : parts.refresh).ops.push_back(op);
      continue;
    } else {
      fail_argument("{} stores what it computes from the batch, so it cannot run on several places",
                    signature(op));
    }
    used_so_far.insert(variables.begin(), variables.end());
  }
  return parts;
}

// Adds a fetch of the variable, which keeps it from being fused away and brings it from a device.
void fetch_from_replica(BlockDesc& block, const std::string& name, bool has_device) {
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
  // The variable whose rows weigh the gradients is fetched too, or it might not be computed.
  const std::optional<std::string> loss = loss_of(global_block_of(program));
  const std::optional<std::string> examples =
      loss ? batch_variable(global_block_of(program), *loss) : std::nullopt;
  Names wanted = fetches;
  if (examples) wanted.push_back(*examples);
  const BlockDesc whole = specialize_block(program, 0, scope, feeds, wanted);
  BlockParts parts = split_block(whole, static_cast<int>(places.size()));
  const NameSet gradients = parameter_gradients(whole);
  std::vector<std::optional<std::string>> batches;
  for (const std::string& name : parts.to_merge) {
    merged_variables_.push_back({var_in(whole, name)});
    const std::optional<std::string> batch =
        gradients.contains(name) ? examples : batch_variable(whole, name);
    fetch_from_replica(parts.replica, name, has_device);
    if (batch) fetch_from_replica(parts.replica, *batch, has_device);
    batches.push_back(batch);
  }

  refresh_ = std::make_unique<PreparedBlock>(parts.refresh, program, scope, Names(), 0,
                                             Precision::kFull, places.front());
  for (uint64_t place = 0; place < places.size(); ++place) {
    // Each place has random numbers of its own.
    const Program seeded =
        ProgramAccess::make({.random_seed = program.random_seed() + (place << 48)});
    PreparedBlock& block = replicas_.emplace_back(
        parts.replica, seeded, scope, feed_source_names(feeds), 0, precision, places[place]);
    for (size_t i = 0; i < merged_variables_.size(); ++i) {
      merged_variables_[i].values.push_back(&block.value(merged_variables_[i].var.name));
      if (const std::optional<std::string>& batch = batches[i])
        merged_variables_[i].batches.push_back(&block.value(*batch));
    }
  }
  update_ = std::make_unique<PreparedBlock>(parts.update, program, scope,
                                            Names(parts.to_merge.begin(), parts.to_merge.end()),
                                            fetches.size(), Precision::kFull, places.front());
}

std::vector<Tensor> ParallelPlan::run(const std::vector<Feed>& pieces, ThreadTeam& team) {
  count_profiled_step();
  if (whole_) {
    whole_->run(pieces.front());
    return whole_->take_fetched();
  }
  refresh_->run();
  team.run(static_cast<int>(pieces.size()),
           [&](int place) { replicas_[place].run(pieces[place]); });
  if (pieces.size() > 1) IdleCoreListener::notify();
  for (size_t i = 0; i < merged_variables_.size(); ++i)
    merge(merged_variables_[i], pieces.size(), update_->given(i));
  update_->run();
  return update_->take_fetched();
}

std::optional<Tensor> ParallelPlan::result_of_place(const std::string& name, size_t place) {
  for (const MergedVariable& variable : merged_variables_) {
    if (variable.var.name == name) return variable.values[place]->tensor;
  }
  return std::nullopt;
}

// Joins the places' values if they have a row for each example. Otherwise it averages them, except
// that integers are taken from the first place.
void ParallelPlan::merge(const MergedVariable& variable, size_t places, Value& merged) {
  const ProfiledSpan span("(merging the threads' results)");
  const VarDesc& var = variable.var;
  if (var.kind == VarKind::kTensor && var.shape[0] == kUnknownDim) {
    std::vector<const Tensor*> pieces(places);
    for (size_t place = 0; place < places; ++place) pieces[place] = &variable.values[place]->tensor;
    merged.tensor = join_rows(pieces);
    return;
  }
  std::vector<ValueAdder::Term> terms(var.dtype == kInt64 ? 1 : places);
  for (size_t place = 0; place < terms.size(); ++place) {
    const int64_t rows = variable.batches.empty() ? 1 : row_count(variable.batches[place]->tensor);
    terms[place] = {variable.values[place], static_cast<double>(rows)};
  }
  adder_.average(terms, merged);
}

}  // namespace flotilla
