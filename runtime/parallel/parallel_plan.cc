#include "flotilla/runtime/parallel/parallel_plan.h"

#include <algorithm>

#include "flotilla/runtime/base/idle_core.h"
#include "flotilla/runtime/base/log.h"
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
  std::optional<std::string> obstacle = {};  // If it is set, the parts cannot be used.
};

NameSet parameter_gradients(const BlockDesc& block) {
  NameSet names;
  for (const auto& [name, var] : block.vars) {
    if (var.is_parameter) names.insert(gradient_name(name));
  }
  return names;
}

BlockParts split_block(const BlockDesc& whole) {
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
    const bool stores_from_batch =
        !only_refreshes && std::ranges::any_of(all_outputs(op), is_stored);
    const bool needs_merged_results =
        stores_from_batch || op.role == OpRole::kOptimize || op.role == OpRole::kLearningRate ||
        op_registry().find(op.type).has_side_effect ||
        std::ranges::any_of(all_inputs(op), is_ready_only_after_merge);
    if (needs_merged_results) {
      for (const std::string& name : all_inputs(op)) {
        if (!is_stored(name) && !written_by_update.contains(name)) parts.to_merge.insert(name);
      }
      for (const std::string& name : all_outputs(op)) written_by_update.insert(name);
      parts.update.ops.push_back(op);
    } else if (std::ranges::none_of(all_outputs(op), is_stored)) {
      parts.replica.ops.push_back(op);
    } else if (would_overtake) {
      parts.obstacle = signature(op) + " changes what an earlier op uses";
    } else {
      parts.refresh.ops.push_back(op);
      continue;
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
                           const Names& fetches, const Options& options)
    : program_(program), team_(*options.team), reads_(program, scope, team_) {
  if (options.places.size() > 1) {
    const std::optional<std::string> obstacle =
        prepare_parts(program, scope, feeds, fetches, options);
    if (!obstacle) return;
    if (!options.merges_fetches) fail_argument("{}, so it cannot run on several places", *obstacle);
    log(LogLevel::kWarning, "{}, so one thread takes the whole batch", *obstacle);
  }
  BlockDesc whole = specialize_block(program, 0, scope, feeds, fetches);
  reads_.take_from(whole);
  whole_ = std::make_unique<PreparedBlock>(std::move(whole), program, scope, given_names(feeds),
                                           fetches.size(), options.precision,
                                           options.places.front(), team_);
}

// A place is given its feeds, and then the results of the reads.
Names ParallelPlan::given_names(const Names& feeds) const {
  Names names = feed_source_names(feeds);
  std::ranges::copy(reads_.results(), std::back_inserter(names));
  return names;
}

std::optional<std::string> ParallelPlan::prepare_parts(const Program& program, const Scope& scope,
                                                       const Names& feeds, const Names& fetches,
                                                       const Options& options) {
  const std::vector<Place>& places = options.places;
  const bool has_device = std::ranges::any_of(places, PlaceAccess::backend);
  // The variable whose rows weigh the gradients is fetched too, or it might not be computed.
  const std::optional<std::string> loss = loss_of(global_block_of(program));
  const std::optional<std::string> examples =
      loss ? batch_variable(global_block_of(program), *loss) : std::nullopt;
  Names wanted = fetches;
  if (examples) wanted.push_back(*examples);
  const BlockDesc whole = specialize_block(program, 0, scope, feeds, wanted);
  BlockParts parts = split_block(whole);
  if (parts.obstacle) return parts.obstacle;
  const BatchDependences dependences =
      op_registry().analyse_batch_dependence(global_block_of(program));
  NameSet to_rebuild;
  for (const OpDesc& op : parts.update.ops) {
    if (op.type == "fetch" && !options.merges_fetches) continue;
    for (const std::string& name : all_inputs(op)) to_rebuild.insert(name);
  }
  for (const std::string& name : parts.to_merge) {
    if (dependences.at(name) == BatchDependence::kOther && to_rebuild.contains(name))
      return quote(name) + " is neither a sum nor a mean over the examples";
  }

  const NameSet gradients = parameter_gradients(whole);
  std::vector<std::optional<std::string>> batches;
  for (const std::string& name : parts.to_merge) {
    merged_variables_.push_back({var_in(whole, name), to_rebuild.contains(name)
                                                          ? dependences.at(name)
                                                          : BatchDependence::kOther});
    const std::optional<std::string> batch =
        gradients.contains(name) ? examples : batch_variable(whole, name);
    fetch_from_replica(parts.replica, name, has_device);
    if (batch) fetch_from_replica(parts.replica, *batch, has_device);
    batches.push_back(batch);
  }

  reads_.take_from(parts.refresh);
  reads_.take_from(parts.replica);
  refresh_ = std::make_unique<PreparedBlock>(parts.refresh, program, scope, Names(), 0,
                                             Precision::kFull, places.front());
  for (uint64_t place = 0; place < places.size(); ++place) {
    // Each place has random numbers of its own.
    const Program seeded =
        ProgramAccess::make({.random_seed = program.random_seed() + (place << 48)});
    PreparedBlock& block = replicas_.emplace_back(parts.replica, seeded, scope, given_names(feeds),
                                                  0, options.precision, places[place]);
    for (size_t i = 0; i < merged_variables_.size(); ++i) {
      merged_variables_[i].values.push_back(&block.value(merged_variables_[i].var.name));
      if (const std::optional<std::string>& batch = batches[i])
        merged_variables_[i].batches.push_back(&block.value(*batch));
    }
  }
  update_ = std::make_unique<PreparedBlock>(
      parts.update, program, scope, Names(parts.to_merge.begin(), parts.to_merge.end()),
      fetches.size(), Precision::kFull, places.front(), team_);
  return std::nullopt;
}

std::vector<Tensor> ParallelPlan::run(const std::vector<Feed>& pieces, const Feed* next) {
  count_profiled_step();
  reads_.run(pieces);
  for (size_t place = 0; place < pieces.size(); ++place)
    reads_.give_results(place, whole_ ? *whole_ : replicas_[place], pieces[place].size());
  if (next != nullptr) read_ahead(*next);
  if (whole_) {
    whole_->run(pieces.front());
    return whole_->take_fetched();
  }
  refresh_->run();
  team_.run(static_cast<int>(pieces.size()),
            [&](int place) { replicas_[place].run(pieces[place]); });
  if (pieces.size() > 1) IdleCoreListener::notify();
  for (size_t i = 0; i < merged_variables_.size(); ++i)
    merge(merged_variables_[i], pieces.size(), update_->given(i));
  update_->run();
  return update_->take_fetched();
}

// A feed that is wrong is left for its own step to report.
void ParallelPlan::read_ahead(const Feed& next) {
  Feed needed;
  for (const std::string& name : reads_.feeds()) {
    const auto found = next.find(name);
    if (found == next.end()) return;
    needed.insert(*found);
  }
  try {
    reads_.run_ahead(split_feed(std::move(needed), global_block_of(program_), most_pieces()));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
  }
}

std::optional<Tensor> ParallelPlan::result_of_place(const std::string& name, size_t place) {
  for (const MergedVariable& variable : merged_variables_) {
    if (variable.var.name == name) return variable.values[place]->tensor;
  }
  return std::nullopt;
}

// The only variables that cannot be put together are fetches that nobody wants merged.
void ParallelPlan::merge(const MergedVariable& variable, size_t places, Value& merged) {
  const ProfiledSpan span("(merging the threads' results)");
  std::vector<const Tensor*> pieces(places);
  for (size_t place = 0; place < places; ++place) pieces[place] = &variable.values[place]->tensor;
  if (variable.dependence == BatchDependence::kRows) {
    merged.tensor = join_rows(pieces);
    return;
  }
  if (variable.dependence == BatchDependence::kOther || !is_float(variable.var.dtype)) {
    merged.tensor = *pieces.front();
    const auto is_same = [&](const Tensor* piece) { return have_same_bits(*piece, merged.tensor); };
    if (variable.dependence == BatchDependence::kOther || std::ranges::all_of(pieces, is_same))
      return;
    fail_argument(
        "the places have different whole numbers for {}; call run_unmerged to get each one's",
        quote(variable.var.name));
  }
  const bool is_sum = variable.dependence == BatchDependence::kSum;
  std::vector<ValueAdder::Term> terms(places);
  for (size_t place = 0; place < places; ++place) {
    const bool is_weighted = !is_sum && !variable.batches.empty();
    const int64_t rows = is_weighted ? row_count(variable.batches[place]->tensor) : 1;
    terms[place] = {variable.values[place], static_cast<double>(rows)};
  }
  if (is_sum) {
    adder_.add(terms, merged);
  } else {
    adder_.average(terms, merged);
  }
}

}  // namespace flotilla
