#include "flotilla/ops/passes/fuse_pooling.h"

#include <algorithm>
#include <optional>

#include "flotilla/ops/embedding/gather_ops.h"
#include "flotilla/runtime/registry/gradient_context.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

// A look-up whose result only one op, and that op's gradient, ever read.
struct Absorbable {
  OpDesc* source;
  OpDesc* scatter = nullptr;  // If it is trained, what takes its gradient, and in which place.
  ptrdiff_t place = 0;
};

// One pass, in which ops of one type absorb their look-ups.
class Fusion {
 public:
  explicit Fusion(BlockDesc& block) : block_(block) {
    for (OpDesc& op : block.ops) {
      for (const std::string& name : all_inputs(op)) readers_[name].push_back(&op);
      for (const std::string& name : all_outputs(op)) writers_[name] = &op;
    }
  }

  void run(bool (Fusion::*suits)(const OpDesc&) const) {
    for (OpDesc& op : block_.ops) {
      if ((this->*suits)(op)) fuse(op);
    }
    std::vector<OpDesc> ops;
    for (const OpDesc& op : block_.ops) {
      const std::vector<OpDesc>& own = replacements_.try_emplace(&op, 1, op).first->second;
      ops.insert(ops.end(), own.begin(), own.end());
    }
    block_.ops = std::move(ops);
  }

  bool sums_sequences(const OpDesc& op) const {
    return op.type == "sequence_pool" && attr<std::string>(op, "pooltype", "") == "SUM" &&
           attr(op, "pad_value", 0.0) == 0 && is_matrix(name_in(op.inputs, "X"), 1);
  }

  bool joins_columns(const OpDesc& op) const {
    return op.type == "concat" && std::abs(attr<int64_t>(op, "axis", 0)) == 1 &&
           std::ranges::all_of(names_in(op.inputs, "X"),
                               [&](const std::string& name) { return is_matrix(name, 0); });
  }

 private:
  bool is_matrix(const std::string& name, int lod_level) const {
    const VarDesc& var = var_in(block_, name);
    return var.shape.size() == 2 && var.shape[1] != kUnknownDim && var.lod_level == lod_level;
  }

  OpDesc* gradient_of(const OpDesc& op) {
    for (OpDesc* reader : readers_[gradient_name(name_in(op.outputs, "Out"))]) {
      if (reader->type == op.type + "_grad") return reader;
    }
    return nullptr;
  }

  // `gradient` is the input's, or empty.
  std::optional<Absorbable> absorbable(const std::string& input, const OpDesc* backward,
                                       const std::string& gradient) {
    OpDesc* source = writers_[input];
    if (source == nullptr || (source->type != "gather_rows" && source->type != "pool_rows") ||
        names_in(source->inputs, "X").size() != 1 || var_in(block_, input).persistable ||
        readers_[input].size() != (backward != nullptr ? 2 : 1))
      return std::nullopt;
    if (gradient.empty()) return Absorbable{source};
    const std::vector<OpDesc*>& takers = readers_[gradient];
    if (takers.size() != 1 || takers.front()->type != "scatter_rows") return std::nullopt;
    const Names& taken = names_in(takers.front()->inputs, "X");
    return Absorbable{source, takers.front(), std::ranges::find(taken, gradient) - taken.begin()};
  }

  void fuse(const OpDesc& op) {
    const OpDesc* backward = gradient_of(op);
    const Names& inputs = names_in(op.inputs, "X");
    Names gradients = backward != nullptr ? names_in(backward->outputs, "X@GRAD") : Names();
    gradients.resize(inputs.size());
    const std::string whole_gradient = gradient_name(name_in(op.outputs, "Out"));
    OpDesc fused{.type = "pool_rows", .outputs = op.outputs};
    std::vector<OpDesc> slices;  // The gradients of the inputs that stay.
    int64_t end = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int64_t column = std::exchange(end, end + var_in(block_, inputs[i]).shape[1]);
      const std::optional<Absorbable> part = absorbable(inputs[i], backward, gradients[i]);
      fused.inputs["X"].push_back(part ? name_in(part->source->inputs, "X") : inputs[i]);
      fused.inputs["Index"].push_back(part ? name_in(part->source->inputs, "Index") : "");
      if (part) {
        replacements_[part->source] = {};
        if (part->scatter != nullptr) redirect(*part->scatter, part->place, whole_gradient, column);
      } else if (!gradients[i].empty()) {
        slices.push_back({"slice",
                          {{"Input", {whole_gradient}}},
                          {{"Out", {gradients[i]}}},
                          {{"axes", Shape{1}}, {"starts", Shape{column}}, {"ends", Shape{end}}},
                          OpRole::kBackward});
      }
    }
    if (fused.inputs["X"] == inputs) return;
    replacements_[&op] = {fused};
    if (backward != nullptr) replacements_[backward] = slices;
  }

  static void redirect(OpDesc& scatter, ptrdiff_t place, const std::string& gradient,
                       int64_t column) {
    Names& gradients = scatter.inputs["X"];
    Shape columns = attr(scatter, "columns", Shape(gradients.size(), kNotPooled));
    gradients[place] = gradient;
    columns.at(place) = column;
    scatter.attrs["columns"] = std::move(columns);
  }

  BlockDesc& block_;
  std::map<std::string, std::vector<OpDesc*>> readers_;
  std::map<std::string, OpDesc*> writers_;
  std::map<const OpDesc*, std::vector<OpDesc>> replacements_;
};

}  // namespace

void fuse_pooling(BlockDesc& block) {
  Fusion(block).run(&Fusion::sums_sequences);
  Fusion(block).run(&Fusion::joins_columns);
}

}  // namespace flotilla
