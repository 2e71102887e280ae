#include "flotilla/ops/passes/batch_analysis.h"

#include "flotilla/ops/support/shape_attribute.h"

#include <algorithm>

#include "flotilla/runtime/program/derived_names.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

using Dependence = BatchDependence;

bool is_one_of(const OpDesc& op, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, op.type) != 0;
}

bool has_first_axis(const Shape& axes, const Shape& shape) {
  return std::ranges::any_of(axes, [&](int64_t axis) { return resolve_axis(axis, shape) == 0; });
}

bool is_broadcasting(const OpDesc& op) {
  return op.type.starts_with("elementwise_") ||
         is_one_of(op, {"where", "expand_v2", "equal", "not_equal", "less_than", "less_equal",
                        "greater_than", "greater_equal"});
}

class BatchAnalysis {
 public:
  explicit BatchAnalysis(const BlockDesc& block) : block_(block), loss_(loss_of(block)) {
    mark_inputs();
    for (const OpDesc& op : block.ops) {
      if (op.type == "shape" && of(name_in(op.inputs, "Input")) == Dependence::kRows)
        shapes_of_rows_.insert(name_in(op.outputs, "Out"));
      for (const std::string& name : all_outputs(op)) {
        const Dependence found = dependence_of(op, var_in(block, name));
        result_[name] =
            found == Dependence::kMean && !note_weights(op, name) ? Dependence::kOther : found;
      }
    }
  }

  BatchDependences take_result() { return std::move(result_); }

 private:
  // The batch is the inputs with any number of rows. If all have a fixed number, it is all of them.
  void mark_inputs() {
    const NameSet written = written_names(block_);
    std::vector<const VarDesc*> inputs;
    for (const auto& [name, var] : block_.vars) {
      result_[name] = Dependence::kNone;
      if (!var.persistable && !written.contains(name)) inputs.push_back(&var);
    }
    const bool is_fixed = std::ranges::none_of(inputs, has_any_rows, &VarDesc::shape);
    for (const VarDesc* var : inputs) {
      if (is_fixed ? !var->shape.empty() : has_any_rows(var->shape))
        result_[var->name] = Dependence::kRows;
    }
  }

  Dependence dependence_of(const OpDesc& op, const VarDesc& out) const {
    if (op.role == OpRole::kBackward) return gradient_dependence(out);
    if (op.role != OpRole::kForward) return Dependence::kNone;
    if (op.inputs.contains(kSizesSlot)) return from_sizes(op, out);
    if (const std::optional<Dependence> size = size_dependence(op)) return *size;
    return from_inputs(op, out);
  }

  // The number of a batch's rows is a sum over its pieces, and its other sizes are those of each.
  std::optional<Dependence> size_dependence(const OpDesc& op) const {
    if (op.type != "slice" || !shapes_of_rows_.contains(name_in(op.inputs, "Input")))
      return std::nullopt;
    const int64_t first = attr<Shape>(op, "starts").at(0);
    if (first == 0 && attr<Shape>(op, "ends").at(0) == 1) return Dependence::kSum;
    return first > 0 || (first < 0 && -first < var_in(block_, name_in(op.inputs, "Input")).shape[0])
               ? Dependence::kNone
               : Dependence::kOther;
  }

  // A size may depend on the batch only if it is the number of rows, and gives the first dimension.
  Dependence from_sizes(OpDesc op, const VarDesc& out) const {
    const Names sizes = std::move(op.inputs.extract(kSizesSlot).mapped());
    const bool is_first_given = attr<Shape>(op, "shape").at(0) == kGivenByVariable;
    const bool has_batch_rows = is_first_given && of(sizes.at(0)) == Dependence::kSum;
    for (size_t i = has_batch_rows ? 1 : 0; i < sizes.size(); ++i) {
      if (of(sizes[i]) != Dependence::kNone) return Dependence::kOther;
    }
    const Dependence rest = from_inputs(op, out);
    if (rest == Dependence::kNone && !has_batch_rows) return rest;
    const bool has_rows =
        rest == Dependence::kRows ||
        (rest == Dependence::kNone && op.type != "reshape2" && op.type != "range");
    return has_rows && has_batch_rows == is_first_given ? Dependence::kRows : Dependence::kOther;
  }

  Dependence from_inputs(const OpDesc& op, const VarDesc& out) const {
    Names varying = all_inputs(op);
    const size_t inputs = varying.size();
    std::erase_if(varying, [&](const std::string& name) { return of(name) == Dependence::kNone; });
    if (varying.empty()) return Dependence::kNone;
    const Dependence given = of(varying.front());
    const auto is_alike = [&](const std::string& name) { return of(name) == given; };
    if (given == Dependence::kOther || !std::ranges::all_of(varying, is_alike))
      return Dependence::kOther;
    if (given == Dependence::kRows) {
      const auto moves_batch_axis = [&](const std::string& name) {
        return var_in(block_, name).shape.size() < out.shape.size() &&
               attr<int64_t>(op, "axis", -1) != 0;
      };
      if (is_broadcasting(op) && (std::ranges::any_of(varying, moves_batch_axis) ||
                                  meets_other_rows(op, var_in(block_, varying.front()), out)))
        return Dependence::kOther;
      return from_rows(op, var_in(block_, varying.front()), out);
    }
    return is_linear(op, given, varying, inputs) && is_float(out.dtype) ? given
                                                                        : Dependence::kOther;
  }

  // Says whether a broadcast pairs the batch's rows with rows that do not come from it. A piece of
  // the batch would not fit those, or with one example would be repeated along them.
  bool meets_other_rows(const OpDesc& op, const VarDesc& rows, const VarDesc& out) const {
    if (!has_any_rows(rows.shape)) return false;
    if (op.type == "expand_v2") return attr<Shape>(op, "shape").at(0) > 1;
    return std::ranges::any_of(all_inputs(op), [&](const std::string& name) {
      const Shape& shape = var_in(block_, name).shape;
      const bool starts_at_rows =
          shape.size() == out.shape.size() || attr<int64_t>(op, "axis", -1) == 0;
      return of(name) == Dependence::kNone && starts_at_rows && !shape.empty() && shape[0] != 1;
    });
  }

  Dependence gradient_dependence(const VarDesc& gradient) const {
    const std::string owner = gradient.name.substr(0, gradient.name.rfind('@'));
    const auto var = block_.vars.find(owner);
    const bool is_of_parameter = gradient_name(owner) == gradient.name &&
                                 var != block_.vars.end() && var->second.is_parameter;
    if (!is_of_parameter || !loss_) return Dependence::kOther;
    // A loss that is a row is that of a batch of one example.
    return of(*loss_) == Dependence::kRows ? Dependence::kMean : of(*loss_);
  }

  Dependence from_rows(const OpDesc& op, const VarDesc& rows, const VarDesc& out) const {
    if (rows.shape.empty() || out.shape.empty() || op.type == "shape" || out.persistable)
      return Dependence::kOther;
    if (op.type == "mean") return Dependence::kMean;
    if (op.type == "gather" && of(name_in(op.inputs, "X")) == Dependence::kRows)
      return attr(op, "keeps_examples", false) ? Dependence::kRows : Dependence::kOther;
    if (is_one_of(op, {"reduce_sum", "reduce_mean"})) {
      if (!attr(op, "reduce_all", false) &&
          !has_first_axis(attr<Shape>(op, "dim", {0}), rows.shape))
        return Dependence::kRows;
      return op.type == "reduce_sum" ? Dependence::kSum : Dependence::kMean;
    }
    if (is_one_of(op, {"mul", "matmul", "matmul_v2"})) return from_product(op);
    if (mixes_rows(op, rows.shape)) return Dependence::kOther;
    const bool regroups_fixed_rows = op.type == "reshape2" && rows.shape[0] != kUnknownDim;
    const bool keeps_rows = out.shape[0] == kUnknownDim || out.shape[0] == rows.shape[0];
    return keeps_rows || regroups_fixed_rows ? Dependence::kRows : Dependence::kOther;
  }

  Dependence from_product(const OpDesc& op) const {
    const VarDesc& x = var_in(block_, name_in(op.inputs, "X"));
    const VarDesc& y = var_in(block_, name_in(op.inputs, "Y"));
    const bool x_varies = of(x.name) == Dependence::kRows;
    const bool y_varies = of(y.name) == Dependence::kRows;
    if (op.type == "mul") return y_varies ? Dependence::kOther : Dependence::kRows;
    const bool transposes_x = attr(op, "transpose_X", false) || attr(op, "trans_x", false);
    const bool transposes_y = attr(op, "transpose_Y", false) || attr(op, "trans_y", false);
    const bool is_x_matrix = x.shape.size() == 2;
    const bool is_y_matrix = y.shape.size() == 2;
    if (!(x_varies && is_x_matrix) && !(y_varies && is_y_matrix)) return Dependence::kRows;
    if (!is_x_matrix || !is_y_matrix) return Dependence::kOther;
    if (!y_varies) return transposes_x ? Dependence::kOther : Dependence::kRows;
    return x_varies && transposes_x && !transposes_y ? Dependence::kSum : Dependence::kOther;
  }

  static bool mixes_rows(const OpDesc& op, const Shape& shape) {
    if (op.type == "top_k_v2") return shape.size() == 1;
    if (op.type == "auc") return true;
    if (op.type == "batch_norm")
      return !attr(op, "is_test", false) && !attr(op, "use_global_stats", false);
    if (op.type == "softmax") return has_first_axis({attr<int64_t>(op, "axis", -1)}, shape);
    if (is_one_of(op, {"concat", "split"}))
      return has_first_axis({attr<int64_t>(op, "axis", 0)}, shape);
    if (op.type == "slice") return has_first_axis(attr<Shape>(op, "axes"), shape);
    if (op.type == "layer_norm")
      return has_first_axis({attr<int64_t>(op, "begin_norm_axis", 1)}, shape);
    if (op.type == "transpose2") return !has_first_axis({attr<Shape>(op, "axis").front()}, shape);
    // A loss that is normalised is divided by the number of labels in the whole batch.
    return attr(op, "normalize", false);
  }

  // A constant may be added to a mean, whose weights add up to 1, but not to a sum.
  static bool is_linear(const OpDesc& op, Dependence given, const Names& varying, size_t inputs) {
    const bool is_mean = given == Dependence::kMean;
    if (is_one_of(op, {"elementwise_add", "elementwise_sub", "sum", "concat"}))
      return is_mean || varying.size() == inputs;
    if (is_one_of(op, {"elementwise_mul", "mul", "matmul", "matmul_v2"}))
      return varying.size() == 1;
    if (op.type == "elementwise_div")
      return varying.size() == 1 && varying == names_in(op.inputs, "X");
    if (op.type == "scale") return is_mean || attr(op, "bias", 0.0) == 0;
    return is_one_of(op, {"cast", "mean", "reduce_mean", "reduce_sum", "reshape2", "slice", "split",
                          "transpose2"});
  }

  // A mean over the items of sequences has other weights than one over examples. This returns false
  // if the op joins means whose weights may differ.
  bool note_weights(const OpDesc& op, const std::string& mean) {
    NameSet weights;
    for (const std::string& name :
         op.role == OpRole::kBackward ? Names{loss_.value_or("")} : all_inputs(op)) {
      if (of(name) == Dependence::kMean) weights.insert(weights_.at(name));
      if (of(name) == Dependence::kRows)
        weights.insert(var_in(block_, name).lod_level == 0 ? "" : name);
    }
    weights_[mean] = *weights.begin();
    return weights.size() == 1;
  }

  Dependence of(const std::string& name) const { return result_.at(name); }

  const BlockDesc& block_;
  std::optional<std::string> loss_;
  BatchDependences result_;
  NameSet shapes_of_rows_;  // The outputs of the shape ops whose inputs are rows of the batch.
  // For each mean, the sequences that it is over, or an empty name if it is over the examples.
  std::map<std::string, std::string> weights_;
};

}  // namespace

BatchDependences analyse_batch_dependence(const BlockDesc& block) {
  return BatchAnalysis(block).take_result();
}

}  // namespace flotilla
