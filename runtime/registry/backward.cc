#include "flotilla/runtime/backward.h"

#include <algorithm>

#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

// Appends the backward pass to a block. Each use of a variable contributes one term to its
// gradient, and the terms are added up once the last of them has been computed.
class BackwardBuilder {
 public:
  explicit BackwardBuilder(BlockDesc& block) : block_(block), written_(written_names(block)) {}

  void build(const std::string& loss) {
    find_path_to(loss);
    if (!varying_.contains(loss)) {
      fail_argument("the loss {} does not depend on any trainable parameter", quote(loss));
    }
    term_counts_[loss] = 1;
    append(op_registry().backward_ops.ones(var_in(block_, declare_term(loss))));
    for (auto op = path_.rbegin(); op != path_.rend(); ++op) differentiate(*op);
  }

 private:
  // Finds the variables that vary with a trainable one, and the ops that take them to the loss.
  void find_path_to(const std::string& loss) {
    const auto can_vary = [](const VarDesc& var) {
      return !var.stop_gradient && is_float(var.dtype);
    };
    for (const auto& [name, var] : block_.vars) {
      const bool is_input = !var.persistable && !written_.contains(name);
      if (can_vary(var) && (var.is_parameter || is_input)) varying_.insert(name);
    }
    const auto varies = [this](const std::string& name) { return varying_.contains(name); };
    for (const OpDesc& op : block_.ops) {
      if (!std::ranges::any_of(all_inputs(op), varies)) continue;
      for (const std::string& name : all_outputs(op)) {
        if (can_vary(var_in(block_, name))) varying_.insert(name);
      }
    }
    NameSet constant;
    for (const auto& [name, var] : block_.vars) {
      if (!varies(name)) constant.insert(name);
    }
    const std::vector<bool> needed = ops_needed(block_, {loss}, constant);
    for (size_t i = 0; i < needed.size(); ++i) {
      if (!needed[i]) continue;
      path_.push_back(block_.ops[i]);
      for (const std::string& name : all_inputs(block_.ops[i])) ++term_counts_[name];
    }
  }

  // Appends the ops that give the gradients of one forward op's inputs.
  void differentiate(const OpDesc& op) {
    const OpDef& def = op_registry().find(op.type);
    Slots untouched = op.inputs;
    const auto input_gradients = [&](std::string_view slot) {
      untouched.erase(std::string(slot));
      Names terms;
      for (const std::string& name : names_in(op.inputs, slot)) {
        terms.push_back(varying_.contains(name) ? declare_term(name) : "");
      }
      return terms;
    };
    const auto output_gradients = [&](std::string_view slot) {
      Names gradients;
      for (const std::string& name : names_in(op.outputs, slot)) {
        gradients.push_back(block_.vars.contains(gradient_name(name)) ? gradient_name(name) : "");
      }
      return gradients;
    };
    if (def.gradient) {
      for (OpDesc& gradient : def.gradient({op, block_, input_gradients, output_gradients}))
        append(std::move(gradient));
    }
    for (const std::string& name : all_inputs({.inputs = untouched})) {
      if (varying_.contains(name)) {
        fail_argument("{} has no gradient for {}; call set_stop_gradient(true) on that variable",
                      signature(op), quote(name));
      }
    }
    for (const std::string& name : all_inputs(op)) add_up_if_complete(name);
  }

  // Declares the next term of a variable's gradient, and returns its name. A single term is the
  // gradient itself.
  std::string declare_term(const std::string& name) {
    Names& terms = terms_[name];
    const bool is_only_term = term_counts_[name] <= 1;
    std::string term = is_only_term ? gradient_name(name) : gradient_term_name(name, terms.size());
    VarDesc var = var_in(block_, name);
    if (has_row_gradients(var)) var.shape[0] = kUnknownDim;
    declare_var(block_, {.name = term,
                         .kind = has_row_gradients(var) ? VarKind::kSparseRows : var.kind,
                         .dtype = var.dtype,
                         .shape = var.shape,
                         .lod_level = var.lod_level});
    return terms.emplace_back(std::move(term));
  }

  void add_up_if_complete(const std::string& name) {
    Names& terms = terms_[name];
    if (terms.size() < 2 || terms.size() != term_counts_[name]) return;
    std::ranges::reverse(terms);  // This is the order of the forward pass.
    append(op_registry().backward_ops.sum(std::exchange(terms, {}), gradient_name(name)));
  }

  void append(OpDesc op) {
    op.role = OpRole::kBackward;
    append_op(block_, std::move(op), written_);
  }

  BlockDesc& block_;
  NameSet written_;
  NameSet varying_;                            // The variables that need a gradient.
  std::vector<OpDesc> path_;                   // The forward ops that lead from them to the loss.
  std::map<std::string, size_t> term_counts_;  // How many terms each gradient will have.
  std::map<std::string, Names> terms_;         // The terms that have been declared so far.
};

}  // namespace

GradientMaker gradient_op(const Names& reads, const Names& differentiates,
                          const std::string& output) {
  return [reads, differentiates, output](const GradientContext& context) {
    const OpDesc& forward = context.op;
    OpDesc op{.type = forward.type + "_grad", .attrs = forward.attrs};
    for (const auto& [slot, names] : forward.outputs) {
      if (slot == output || context.output_gradients(slot) == Names(names.size())) continue;
      fail_argument("{} has no gradient through its output {}", signature(forward), slot);
    }
    op.inputs[gradient_name(output)] = context.output_gradients(output);
    for (const std::string& slot : reads) {
      op.inputs[slot] =
          names_in(forward.outputs.contains(slot) ? forward.outputs : forward.inputs, slot);
    }
    for (const std::string& slot : differentiates) {
      op.outputs[gradient_name(slot)] = context.input_gradients(slot);
    }
    return std::vector{op};
  };
}

std::vector<ParameterGradient> backward(const Variable& loss) {
  const VarDesc desc = loss.desc();
  expect_var(
      desc.kind == VarKind::kTensor && is_float(desc.dtype) && element_count(desc.shape) == 1, desc,
      "a single float32 or float64 number to be a loss, such as layers::mean gives");
  const Block block = loss.block();
  BlockDesc extended = ProgramAccess::read(loss.program()).blocks[block.index()];
  if (std::ranges::count(extended.ops, OpRole::kBackward, &OpDesc::role) != 0) {
    fail(ErrorCode::kFailedPrecondition,
         "the program of {} already has a backward pass; backward and minimize may be called once "
         "for each program",
         quote(loss.name()));
  }
  BackwardBuilder(extended).build(loss.name());
  ProgramAccess::edit(loss.program()).blocks[block.index()] = std::move(extended);

  std::vector<ParameterGradient> gradients;
  for (const Variable& var : block.vars()) {
    if (var.desc().is_parameter && block.has_var(gradient_name(var.name()))) {
      gradients.push_back({var, block.var(gradient_name(var.name()))});
    }
  }
  return gradients;
}

}  // namespace flotilla
