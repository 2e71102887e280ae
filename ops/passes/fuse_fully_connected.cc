// Fuses a matrix product, its bias and a ReLU into the fc op, whose kernel is in math/mul_ops.cc.
#include <algorithm>

#include "flotilla/ops/passes/fusion.h"

namespace flotilla {
namespace {

using ReaderCounts = std::map<std::string, int64_t>;

// Returns whether the op after `at` has this type, and is the only reader of the output of the op
// at `at`.
bool feeds_only_next(const BlockDesc& block, const ReaderCounts& readers, size_t at,
                     std::string_view type) {
  if (at + 1 == block.ops.size() || block.ops[at + 1].type != type) return false;
  const std::string& output = name_in(block.ops[at].outputs, "Out");
  return readers.contains(output) && readers.at(output) == 1 &&
         !var_in(block, output).persistable && name_in(block.ops[at + 1].inputs, "X") == output;
}

// Returns whether `add` adds a vector with one element for each column of the product.
bool adds_bias(const BlockDesc& block, const OpDesc& product, const OpDesc& add) {
  const Shape& out = var_in(block, name_in(product.outputs, "Out")).shape;
  const int64_t axis = attr<int64_t>(add, "axis", -1);
  return (axis == -1 || axis == std::ssize(out) - 1) &&
         attr<int64_t>(product, "x_num_col_dims", 1) == std::ssize(out) - 1 &&
         var_in(block, name_in(add.inputs, "Y")).shape == Shape{out.back()};
}

}  // namespace

void fuse_fully_connected(BlockDesc& block) {
  ReaderCounts readers;
  for (const OpDesc& op : block.ops) {
    for (const std::string& name : all_inputs(op)) ++readers[name];
  }
  for (size_t at = 0; at < block.ops.size(); ++at) {
    OpDesc& op = block.ops[at];
    const auto absorb_next = [&] {
      op.outputs = block.ops[at + 1].outputs;
      block.ops.erase(block.ops.begin() + static_cast<ptrdiff_t>(at) + 1);
    };
    if (op.type != "mul" || !feeds_only_next(block, readers, at, "elementwise_add") ||
        !adds_bias(block, op, block.ops[at + 1])) {
      continue;
    }
    op.type = "fc";
    op.inputs["Bias"] = names_in(block.ops[at + 1].inputs, "Y");
    absorb_next();
    if (!feeds_only_next(block, readers, at, "relu")) continue;
    op.attrs["activation_type"].emplace<std::string>("relu");
    absorb_next();
  }
}

}  // namespace flotilla
