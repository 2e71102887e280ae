// Fuses look-ups, their sum-pooling and their concatenation into the pool_rows op, whose kernel is
// in embedding/gather_ops.cc.
#include <algorithm>
#include <optional>

#include "flotilla/ops/embedding/gather_ops.h"
#include "flotilla/ops/passes/fusion.h"
#include "flotilla/runtime/registry/gradient_context.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

// A gather_rows or pool_rows whose result is read by only one op and that op's gradient op.
struct AbsorbableLookup {
  OpDesc* source;
  OpDesc* scatter =
      nullptr;             // The op that reads its gradient, or null if the table is not trained.
  ptrdiff_t position = 0;  // The position of that gradient among the inputs of `scatter`.
};

// One sweep over a block, in which each op of one kind absorbs the look-ups that feed it. It points
// into the block's list of ops, so `run` may be called only once.
class PoolingFusion {
 public:
  explicit PoolingFusion(BlockDesc& block) : block_(block) {
    for (OpDesc& op : block.ops) {
      for (const std::string& name : all_inputs(op)) readers_[name].push_back(&op);
      for (const std::string& name : all_outputs(op)) writers_[name] = &op;
    }
  }

  // Fuses each op for which the member function `is_candidate` returns true.
  void run(bool (PoolingFusion::*is_candidate)(const OpDesc&) const) {
    for (OpDesc& op : block_.ops) {
      if ((this->*is_candidate)(op)) fuse(op);
    }
    std::vector<OpDesc> ops;
    for (const OpDesc& op : block_.ops) {
      const std::vector<OpDesc>& replacement = replacements_.try_emplace(&op, 1, op).first->second;
      ops.insert(ops.end(), replacement.begin(), replacement.end());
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

  // Returns the gradient op of `op`, or null if the block has none.
  OpDesc* gradient_of(const OpDesc& op) {
    for (OpDesc* reader : readers_[gradient_name(name_in(op.outputs, "Out"))]) {
      if (reader->type == op.type + "_grad") return reader;
    }
    return nullptr;
  }

  // Returns the look-up that writes `input`, if the op that reads `input` may absorb it. `backward`
  // is that op's gradient op or null, and `gradient` names the input's gradient or is empty.
  std::optional<AbsorbableLookup> absorbable(const std::string& input, const OpDesc* backward,
                                             const std::string& gradient) {
    OpDesc* source = writers_[input];
    if (source == nullptr || (source->type != "gather_rows" && source->type != "pool_rows") ||
        names_in(source->inputs, "X").size() != 1 || var_in(block_, input).persistable ||
        readers_[input].size() != (backward != nullptr ? 2 : 1))
      return std::nullopt;
    if (gradient.empty()) return AbsorbableLookup{source};
    const std::vector<OpDesc*>& gradient_readers = readers_[gradient];
    if (gradient_readers.size() != 1 || gradient_readers.front()->type != "scatter_rows")
      return std::nullopt;
    const Names& scattered = names_in(gradient_readers.front()->inputs, "X");
    return AbsorbableLookup{source, gradient_readers.front(),
                            std::ranges::find(scattered, gradient) - scattered.begin()};
  }

  // Plans to replace `op`, and each look-up that it can absorb, with one pool_rows.
  void fuse(const OpDesc& op) {
    const OpDesc* backward = gradient_of(op);
    const Names& inputs = names_in(op.inputs, "X");
    Names gradients = backward != nullptr ? names_in(backward->outputs, "X@GRAD") : Names();
    gradients.resize(inputs.size());
    const std::string whole_gradient = gradient_name(name_in(op.outputs, "Out"));
    OpDesc fused{.type = "pool_rows", .outputs = op.outputs};
    // An input that is not absorbed gets its gradient as a slice of the whole gradient.
    std::vector<OpDesc> slices;
    int64_t end = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int64_t column = std::exchange(end, end + var_in(block_, inputs[i]).shape[1]);
      const std::optional<AbsorbableLookup> part = absorbable(inputs[i], backward, gradients[i]);
      fused.inputs["X"].push_back(part ? name_in(part->source->inputs, "X") : inputs[i]);
      fused.inputs["Index"].push_back(part ? name_in(part->source->inputs, "Index") : "");
      if (part) {
        replacements_[part->source] = {};
        if (part->scatter != nullptr)
          redirect(*part->scatter, part->position, whole_gradient, column);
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

  // Makes one input of `scatter` read its rows from `gradient`, starting at this column.
  static void redirect(OpDesc& scatter, ptrdiff_t position, const std::string& gradient,
                       int64_t column) {
    Names& gradients = scatter.inputs["X"];
    Shape columns = attr(scatter, "columns", Shape(gradients.size(), kNotPooled));
    gradients[position] = gradient;
    columns.at(position) = column;
    scatter.attrs["columns"] = std::move(columns);
  }

  BlockDesc& block_;
  std::map<std::string, std::vector<OpDesc*>> readers_;
  std::map<std::string, OpDesc*> writers_;
  std::map<const OpDesc*, std::vector<OpDesc>> replacements_;  // The ops that take each op's place.
};

}  // namespace

void fuse_pooling(BlockDesc& block) {
  PoolingFusion(block).run(&PoolingFusion::sums_sequences);
  PoolingFusion(block).run(&PoolingFusion::joins_columns);
}

}  // namespace flotilla
