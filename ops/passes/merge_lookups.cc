#include "flotilla/ops/passes/merge_lookups.h"

#include <algorithm>
#include <optional>

#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/registry/gradient_context.h"
#include "flotilla/runtime/registry/op_registry.h"

namespace flotilla {
namespace {

// Look-ups that can be merged into one. Ops are named by their positions in the original block.
struct LookupGroup {
  std::string table;
  Attributes attrs;
  // Look-ups without a gradient form their own group, since their ids must not reach the optimizer.
  bool trained;
  // A look-up that cannot move to the front is a group by itself, and stays at this position.
  std::optional<size_t> pinned_at;
  std::vector<size_t> lookups = {};
  std::vector<size_t> gradients = {};  // The gradient op of each look-up, if the group is trained.
};

// One run of the pass. The constructor groups the look-ups, and `merge` rewrites the block.
class LookupMerger {
 public:
  explicit LookupMerger(BlockDesc& block) : block_(block), original_(block) {
    for (size_t at = 0; at < original_.ops.size(); ++at) {
      const OpDesc& op = original_.ops[at];
      if (op.type == "lookup_table_grad") gradient_ops_.emplace(name_in(op.inputs, "Out@GRAD"), at);
    }
    NameSet distinct_ids;
    for (size_t at = 0; at < original_.ops.size(); ++at) {
      const OpDesc& op = original_.ops[at];
      replacements_.push_back({op});
      if (op.type == "unique_ids") distinct_ids.insert(name_in(op.outputs, "Out"));
      if (op.type == "lookup_table" && !distinct_ids.contains(name_in(op.inputs, "Ids")))
        join_group(at);
      note_outputs(op);
    }
  }

  // The new order is: the ops that compute ids, the unique_ids ops, the look-ups, and all the rest.
  void merge() {
    for (const LookupGroup& group : groups_) merge_group(group);
    const std::vector<bool> computes_ids = ops_needed(original_, front_ids_);
    block_.ops.clear();
    for (size_t at = 0; at < replacements_.size(); ++at) {
      if (computes_ids[at]) append(std::exchange(replacements_[at], {}));
    }
    append(front_uniques_);
    append(front_lookups_);
    for (const std::vector<OpDesc>& ops : replacements_) append(ops);
  }

 private:
  bool is_persistable(const std::string& name) const { return var_in(block_, name).persistable; }

  void note_outputs(const OpDesc& op) {
    const auto is_stateful = [&](const std::string& name) {
      return is_persistable(name) || stateful_.contains(name);
    };
    const bool has_state = std::ranges::any_of(all_variables(op), is_stateful);
    for (const std::string& name : all_outputs(op)) {
      written_.insert(name);
      if (has_state) stateful_.insert(name);
    }
  }

  void join_group(size_t at) {
    const OpDesc& op = original_.ops[at];
    const auto gradient = gradient_ops_.find(gradient_name(name_in(op.outputs, "Out")));
    const LookupGroup wanted{name_in(op.inputs, "W"), op.attrs, gradient != gradient_ops_.end(),
                             can_move_to_front(op) ? std::nullopt : std::optional(at)};
    auto group = std::ranges::find_if(groups_, [&](const LookupGroup& g) {
      return std::tie(g.table, g.attrs, g.trained, g.pinned_at) ==
             std::tie(wanted.table, wanted.attrs, wanted.trained, wanted.pinned_at);
    });
    if (group == groups_.end()) group = groups_.insert(group, wanted);
    group->lookups.push_back(at);
    if (group->trained) group->gradients.push_back(gradient->second);
  }

  // A look-up can move unless its ids depend on a persistable variable, or an earlier op changes
  // its table.
  bool can_move_to_front(const OpDesc& lookup) const {
    const std::string& ids = name_in(lookup.inputs, "Ids");
    return !is_persistable(ids) && !stateful_.contains(ids) &&
           !written_.contains(name_in(lookup.inputs, "W"));
  }

  void merge_group(const LookupGroup& group) {
    const std::string prefix = name_in(original_.ops[group.lookups.front()].outputs, "Out");
    const OpDesc unique = unique_op_for(group, prefix);
    const Names& indices = names_in(unique.outputs, "Index");
    const std::string rows = prefix + "@ROWS";
    const OpDesc lookup = declare({"lookup_table",
                                   {{"W", {group.table}}, {"Ids", unique.outputs.at("Out")}},
                                   {{"Out", {rows}}},
                                   {{"is_test", attr({.attrs = group.attrs}, "is_test", false)}}});
    for (size_t i = 0; i < group.lookups.size(); ++i) {
      const size_t at = group.lookups[i];
      replacements_[at] = {
          {"gather_rows", {{"X", {rows}}, {"Index", {indices[i]}}}, original_.ops[at].outputs}};
    }
    if (group.pinned_at) {
      std::vector<OpDesc>& ops = replacements_[*group.pinned_at];
      ops.insert(ops.begin(), {unique, lookup});
    } else {
      front_lookups_.push_back(lookup);
    }
    if (group.trained) merge_gradients(group, unique);
  }

  // Returns the group's unique_ids op. Tables that are read with the same ids share one.
  OpDesc unique_op_for(const LookupGroup& group, const std::string& prefix) {
    OpDesc unique{
        .type = "unique_ids", .outputs = {{"Out", {prefix + "@IDS"}}}, .attrs = group.attrs};
    unique.attrs.erase("is_test");
    for (const size_t at : group.lookups) {
      unique.inputs["Ids"].push_back(name_in(original_.ops[at].inputs, "Ids"));
      unique.outputs["Index"].push_back(name_in(original_.ops[at].outputs, "Out") + "@INDEX");
    }
    if (group.pinned_at) return declare(unique);
    for (const OpDesc& known : front_uniques_) {
      if (known.inputs == unique.inputs && known.attrs == unique.attrs) return known;
    }
    front_ids_.insert(unique.inputs["Ids"].begin(), unique.inputs["Ids"].end());
    return front_uniques_.emplace_back(declare(unique));
  }

  // Replaces the group's last gradient op with one scatter_rows, which does the work of them all.
  // The others are dropped, and so are their terms in the sum that makes the table's gradient.
  void merge_gradients(const LookupGroup& group, const OpDesc& unique) {
    const size_t last = std::ranges::max(group.gradients);
    OpDesc scatter{
        .type = "scatter_rows",
        .inputs = {{"Ids", unique.outputs.at("Out")}, {"Index", unique.outputs.at("Index")}},
        .outputs = {{"Out", names_in(original_.ops[last].outputs, "W@GRAD")}},
        .role = OpRole::kBackward};
    for (const size_t at : group.gradients) {
      scatter.inputs["X"].push_back(name_in(original_.ops[at].inputs, "Out@GRAD"));
      if (attr(original_.ops[at], "repeats_rows", false)) scatter.attrs["repeats_rows"] = true;
      replacements_[at].clear();
      if (at != last) dropped_gradients_.insert(name_in(original_.ops[at].outputs, "W@GRAD"));
    }
    replacements_[last] = {scatter};
  }

  // Declares a new op's outputs by appending it to the block. `merge` then rebuilds the list of
  // ops.
  OpDesc declare(OpDesc op) {
    append_op(block_, op);
    return op;
  }

  // Appends ops to the rewritten block, and removes the dropped gradients from any sum.
  void append(const std::vector<OpDesc>& ops) {
    for (const OpDesc& op : ops) {
      OpDesc& added = block_.ops.emplace_back(op);
      if (op.type != "sum") continue;
      std::erase_if(added.inputs["X"],
                    [&](const std::string& name) { return dropped_gradients_.contains(name); });
    }
  }

  BlockDesc& block_;
  const BlockDesc original_;
  std::map<std::string, size_t> gradient_ops_;  // Of look-ups, by the gradient that each reads.
  // Among the outputs of the ops so far: all of them, and those that depend on a persistable.
  NameSet written_;
  NameSet stateful_;
  std::vector<LookupGroup> groups_;
  std::vector<std::vector<OpDesc>> replacements_;  // The ops that take each original op's place.
  NameSet front_ids_;                              // The ids that the look-ups at the front read.
  std::vector<OpDesc> front_uniques_;
  std::vector<OpDesc> front_lookups_;
  NameSet dropped_gradients_;
};

}  // namespace

void merge_lookups(BlockDesc& block) { LookupMerger(block).merge(); }

Program without_sightings(const Program& program) {
  const Program copy = program.clone();
  for (OpDesc& op : ProgramAccess::edit(copy).blocks.front().ops) {
    if (op.type == "lookup_table_grad" || op.type == "scatter_rows")
      op.attrs["repeats_rows"] = true;
  }
  return copy;
}

}  // namespace flotilla
