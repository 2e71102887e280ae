#include "flotilla/ops/passes/merge_lookups.h"

#include <algorithm>
#include <optional>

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
      replacements_.push_back({op});
      if (op.type != "lookup_table") continue;
      const OpDesc* source = writer_of(original_, name_in(op.inputs, "Ids"));
      const bool merged = source != nullptr && source->type == "unique_ids" &&
                          name_in(source->outputs, "Out") == name_in(op.inputs, "Ids");
      if (!merged) join_group(at);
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
  void join_group(size_t at) {
    const OpDesc& op = original_.ops[at];
    const Names out_gradient = {gradient_name(name_in(op.outputs, "Out"))};
    const auto gradient = std::ranges::find_if(original_.ops, [&](const OpDesc& other) {
      return other.type == "lookup_table_grad" &&
             names_in(other.inputs, "Out@GRAD") == out_gradient;
    });
    const LookupGroup wanted{name_in(op.inputs, "W"), op.attrs, gradient != original_.ops.end(),
                             can_move_to_front(at) ? std::nullopt : std::optional(at)};
    auto group = std::ranges::find_if(groups_, [&](const LookupGroup& g) {
      return std::tie(g.table, g.attrs, g.trained, g.pinned_at) ==
             std::tie(wanted.table, wanted.attrs, wanted.trained, wanted.pinned_at);
    });
    if (group == groups_.end()) group = groups_.insert(group, wanted);
    group->lookups.push_back(at);
    if (group->trained) group->gradients.push_back(gradient - original_.ops.begin());
  }

  // A look-up can move unless its ids depend on a persistable variable, or an earlier op changes
  // its table.
  bool can_move_to_front(size_t at) const {
    const OpDesc& lookup = original_.ops[at];
    const auto is_persistable = [&](const std::string& name) {
      return var_in(block_, name).persistable;
    };
    if (is_persistable(name_in(lookup.inputs, "Ids"))) return false;
    const std::vector<bool> needed = ops_needed(original_, {name_in(lookup.inputs, "Ids")});
    for (size_t i = 0; i < at; ++i) {
      const OpDesc& op = original_.ops[i];
      if (needed[i] && std::ranges::any_of(all_variables(op), is_persistable)) return false;
      if (std::ranges::count(all_outputs(op), name_in(lookup.inputs, "W")) != 0) return false;
    }
    return true;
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
  std::vector<LookupGroup> groups_;
  std::vector<std::vector<OpDesc>> replacements_;  // The ops that take each original op's place.
  NameSet front_ids_;                              // The ids that the look-ups at the front read.
  std::vector<OpDesc> front_uniques_;
  std::vector<OpDesc> front_lookups_;
  NameSet dropped_gradients_;
};

}  // namespace

void merge_lookups(BlockDesc& block) { LookupMerger(block).merge(); }

}  // namespace flotilla
