// Fuses the work that a model does slot by slot, as a factorisation machine does for its pairs.
//
// The slots that a sum adds up are pooled by one op, side by side. From then on a slot's variable
// is only a description: a slice of that wide matrix. So are its square, and the gradients that
// come back to it. Descriptions become terms of a sum_slices op where a sum or a scatter_rows reads
// them, and any other reader gets the value computed for it.
#include <algorithm>
#include <optional>

#include "flotilla/ops/embedding/gather_ops.h"
#include "flotilla/ops/math/sum_slices_op.h"
#include "flotilla/ops/passes/fusion.h"
#include "flotilla/ops/passes/variable_uses.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

class SlotSumFusion {
 public:
  explicit SlotSumFusion(BlockDesc& block) : block_(block), uses_(block) {}

  void run() {
    for (const OpDesc& op : block_.ops) {
      if (op.type == "sum") group_slots_of(op);
    }
    if (groups_.empty()) return;
    for (OpDesc op : block_.ops) {
      if (describe_result(op)) continue;
      if (op.type == "concat") join_wide_matrices(op);
      if (op.type == "scatter_rows") redirect_scatter(op);
      for (const std::string& name : all_inputs(op)) compute(name);
      ops_.push_back(std::move(op));
    }
    block_.ops = std::move(ops_);
  }

 private:
  struct Term {
    std::string source;
    int64_t column = 0;
    SliceTerm kind = SliceTerm::kPlain;
    std::string factor = {};
  };

  // A variable that no op has computed yet.
  struct Description {
    bool is_slice() const { return terms.size() == 1 && terms[0].kind == SliceTerm::kPlain; }

    std::vector<Term> terms;  // It is their sum.
    size_t group;             // It has as many rows as the slots of this group.
  };

  struct Group {
    Names slots;
    OpDesc pooling;   // It pools them all.
    size_t position;  // That of the earliest slot's op, which `pooling` replaces.
  };

  int64_t width_of(const std::string& name) const { return var_in(block_, name).shape[1]; }

  bool is_fixed_matrix(const std::string& name) {
    const VarDesc& var = var_in(block_, name);
    return var.kind == VarKind::kTensor && var.shape.size() == 2 && var.shape[1] != kUnknownDim &&
           var.lod_level == 0 && uses_.is_fixed(name);
  }

  const OpDesc* writer_of(const std::string& name) {
    return is_fixed_matrix(name) && !uses_.writers(name).empty()
               ? &block_.ops[uses_.writers(name).front()]
               : nullptr;
  }

  // Returns the pooled slot that a term is, or is the square of.
  std::optional<std::string> slot_in(std::string term) {
    const OpDesc* op = writer_of(term);
    if (op != nullptr && op->type == "square") op = writer_of(term = name_in(op->inputs, "X"));
    const bool is_slot = op != nullptr && (op->type == "pool_rows" || op->type == "gather_rows") &&
                         names_in(op->inputs, "X").size() == 1;
    return is_slot ? std::optional(term) : std::nullopt;
  }

  // The terms of one sum have equal numbers of rows, so its slots can be pooled together.
  void group_slots_of(const OpDesc& sum) {
    Group group{{}, {.type = "pool_rows"}, block_.ops.size()};
    size_t inputs_ready_at = 0;
    NameSet taken;
    for (const std::string& term : names_in(sum.inputs, "X")) {
      const std::optional<std::string> slot = slot_in(term);
      if (!slot || group_of_slot_.contains(*slot) || !taken.insert(*slot).second) continue;
      group.slots.push_back(*slot);
      group.position = std::min(group.position, uses_.writers(*slot).front());
      for (const char* role : {"X", "Index"}) {
        const std::string& input = name_in(writer_of(*slot)->inputs, role);
        group.pooling.inputs[role].push_back(input);
        for (const size_t at : uses_.writers(input))
          inputs_ready_at = std::max(inputs_ready_at, at + 1);
      }
    }
    if (group.slots.size() < 2 || inputs_ready_at > group.position) return;
    group.pooling.outputs["Out"] = {declare_wide(group.slots, "@SLOTS")};
    for (const std::string& slot : group.slots) group_of_slot_[slot] = groups_.size();
    groups_.push_back(std::move(group));
  }

  // Declares a matrix that holds these side by side, and returns its name.
  std::string declare_wide(const Names& parts, const char* suffix) {
    VarDesc wide = var_in(block_, parts.front());
    wide.name += suffix;
    wide.shape[1] *= std::ssize(parts);
    declare_var(block_, wide);
    return wide.name;
  }

  const Description* description_of(const std::string& name) const {
    const auto found = described_.find(name);
    return found == described_.end() ? nullptr : &found->second;
  }

  // Returns whether the op's results have become descriptions, so that the op is not needed.
  bool describe_result(const OpDesc& op) {
    if (op.type == "pool_rows" || op.type == "gather_rows") return describe_slot(op);
    const Names inputs = all_inputs(op);
    const auto first = std::ranges::find_if(
        inputs, [&](const std::string& name) { return described_.contains(name); });
    const auto is_suitable = [&](const std::string& name) { return is_fixed_matrix(name); };
    if (first == inputs.end() || !std::ranges::all_of(all_variables(op), is_suitable)) return false;
    const size_t group = described_.at(*first).group;
    if (op.type == "sum") return describe_sum(op, group);
    if (op.type == "concat_grad" && joins_columns(op)) return describe_split(op, group);
    return (op.type == "square" || op.type == "square_grad") && describe_square(op);
  }

  static bool joins_columns(const OpDesc& op) {
    return std::abs(attr<int64_t>(op, "axis", 0)) == 1;
  }

  bool describe_slot(const OpDesc& op) {
    const std::string& slot = name_in(op.outputs, "Out");
    const auto number = group_of_slot_.find(slot);
    if (number == group_of_slot_.end()) return false;
    const Group& group = groups_[number->second];
    if (uses_.writers(slot).front() != group.position) return true;
    ops_.push_back(group.pooling);
    int64_t column = 0;
    for (const std::string& member : group.slots) {
      described_[member] = {{{name_in(group.pooling.outputs, "Out"), column}}, number->second};
      column += width_of(member);
    }
    return true;
  }

  bool describe_square(const OpDesc& op) {
    const Description* x = description_of(name_in(op.inputs, "X"));
    if (x == nullptr || !x->is_slice()) return false;
    Description result = *x;
    result.terms[0].kind = op.type == "square" ? SliceTerm::kSquare : SliceTerm::kSquareGradient;
    if (op.type == "square_grad") compute(result.terms[0].factor = name_in(op.inputs, "Out@GRAD"));
    described_[all_outputs(op).at(0)] = std::move(result);
    return true;
  }

  // A sum within a sum is computed first, since adding its terms one by one would round otherwise.
  bool describe_sum(const OpDesc& op, size_t group) {
    Description sum{{}, group};
    for (const std::string& name : names_in(op.inputs, "X")) {
      const Description* term = description_of(name);
      const bool is_one_term = term != nullptr && term->terms.size() == 1;
      if (!is_one_term) compute(name);
      sum.terms.push_back(is_one_term ? term->terms[0] : Term{name});
    }
    described_[name_in(op.outputs, "Out")] = std::move(sum);
    return true;
  }

  // The gradients of a concat's inputs are slices of its result's gradient.
  bool describe_split(const OpDesc& op, size_t group) {
    const std::string& whole = name_in(op.inputs, "Out@GRAD");
    compute(whole);
    const Names& parts = names_in(op.inputs, "X");
    const Names& gradients = names_in(op.outputs, "X@GRAD");
    int64_t column = 0;
    for (size_t i = 0; i < gradients.size(); column += width_of(parts.at(i++))) {
      if (!gradients[i].empty()) described_[gradients[i]] = {{{whole, column}}, group};
    }
    return true;
  }

  // Where a concat has all of a group's slots in order, it takes their wide matrix instead.
  void join_wide_matrices(OpDesc& concat) const {
    if (!joins_columns(concat)) return;
    const Names parts = std::exchange(concat.inputs["X"], {});
    for (std::span<const std::string> rest = parts; !rest.empty();) {
      const auto number = group_of_slot_.find(rest.front());
      const Group* group = number == group_of_slot_.end() ? nullptr : &groups_[number->second];
      const bool is_whole = group != nullptr && rest.size() >= group->slots.size() &&
                            std::ranges::equal(rest.first(group->slots.size()), group->slots);
      concat.inputs["X"].push_back(is_whole ? name_in(group->pooling.outputs, "Out")
                                            : rest.front());
      rest = rest.subspan(is_whole ? group->slots.size() : 1);
    }
  }

  // The gradients of each group's slots are computed by one op, and the scatter reads slices of it.
  void redirect_scatter(OpDesc& scatter) {
    Names& gradients = scatter.inputs["X"];
    Shape columns = attr(scatter, "columns", Shape(gradients.size(), kNotPooled));
    const auto redirect = [&](size_t i, const std::string& source, int64_t column) {
      gradients[i] = source;
      columns[i] = std::max<int64_t>(columns[i], 0) + column;
    };
    std::map<std::pair<size_t, int64_t>, std::vector<size_t>> by_group_and_width;
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Description* gradient = description_of(gradients[i]);
      if (gradient != nullptr && gradient->is_slice()) {
        redirect(i, gradient->terms[0].source, gradient->terms[0].column);
      } else if (gradient != nullptr) {
        by_group_and_width[{gradient->group, width_of(gradients[i])}].push_back(i);
      }
    }
    for (const auto& [key, positions] : by_group_and_width) {
      Names parts;
      for (const size_t i : positions) parts.push_back(gradients[i]);
      const std::string wide = declare_wide(parts, fmt::format("@SLOTS{}", ops_.size()).c_str());
      append_sums(parts, wide);
      for (int64_t part = 0; part < std::ssize(parts); ++part)
        redirect(positions[part], wide, part * key.second);
    }
    scatter.attrs["columns"] = std::move(columns);
  }

  // Appends an op that computes the variable, if it is only described so far.
  void compute(const std::string& name) {
    if (described_.contains(name) && computed_.insert(name).second) append_sums({name}, name);
  }

  // Appends the op that puts these described variables side by side in `out`.
  void append_sums(const Names& parts, const std::string& out) {
    OpDesc op{.type = "sum_slices", .outputs = {{"Out", {out}}}};
    Names& inputs = op.inputs["X"];
    std::map<std::string, int64_t> positions;
    const auto position_of = [&](const std::string& name) {
      const auto [entry, is_new] = positions.emplace(name, std::ssize(inputs));
      if (is_new) inputs.push_back(name);
      return entry->second;
    };
    std::map<const char*, Shape> lists;
    for (const std::string& part : parts) {
      for (const Term& term : described_.at(part).terms) {
        lists[kTermKinds].push_back(static_cast<int64_t>(term.kind));
        lists[kTermSources].push_back(position_of(term.source));
        lists[kTermColumns].push_back(term.column);
        lists[kTermFactors].push_back(position_of(term.factor.empty() ? term.source : term.factor));
      }
      lists[kSumEnds].push_back(std::ssize(lists[kTermKinds]));
    }
    op.attrs.insert(lists.begin(), lists.end());
    op.attrs["width"] = width_of(parts.front());
    ops_.push_back(std::move(op));
  }

  BlockDesc& block_;
  VariableUses uses_;
  std::vector<Group> groups_;
  std::map<std::string, size_t> group_of_slot_;
  std::map<std::string, Description> described_;
  NameSet computed_;         // The described variables that an op has been appended for.
  std::vector<OpDesc> ops_;  // The block's new ops, so far.
};

}  // namespace

void fuse_slot_sums(BlockDesc& block) { SlotSumFusion(block).run(); }

}  // namespace flotilla
