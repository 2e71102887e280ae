// Adding ops to programs. Every op enters a block here, whether a layer builds it or it is read
// from a file, and its definition in the registry checks it.
#include <algorithm>

#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/runtime/tensor/shape.h"

namespace flotilla {
namespace {

// Runs the op's shape rule, and checks the outputs against the block. Returns the declarations of
// those outputs that the block does not have yet.
std::vector<VarDesc> infer_new_outputs(const BlockDesc& block, const OpDesc& op,
                                       const NameSet* written_before) {
  const OpDef& def = op_registry().find(op.type);
  for (const std::string& name : all_inputs(op)) var_in(block, name);
  ShapeContext context(block, op);
  if (def.infer) def.infer(context);

  std::vector<VarDesc> new_outputs;
  NameSet written;
  const Names input_list = all_inputs(op);
  const NameSet inputs(input_list.begin(), input_list.end());
  const auto has_writer = [&](const std::string& name) {
    return written_before != nullptr ? written_before->contains(name)
                                     : writer_of(block, name) != nullptr;
  };
  for (const std::string& name : all_outputs(op)) {
    const VarDesc* inferred = context.inferred(name);
    if (!written.insert(name).second) fail_argument("it writes {} twice", quote(name));
    if (inferred != nullptr && !block.vars.contains(name)) {
      check_var_desc(new_outputs.emplace_back(*inferred));
      continue;
    }
    const VarDesc& declared = var_in(block, name);
    if (inferred != nullptr &&
        (inferred->kind != declared.kind || inferred->dtype != declared.dtype ||
         !shapes_agree(inferred->shape, declared.shape))) {
      fail_argument("it gives {}, but {} is {}", describe(*inferred), quote(name),
                    describe(declared));
    }
    const bool read_here = inputs.contains(name);
    if (!declared.persistable && (read_here || has_writer(name))) {
      fail_argument("{} already has a value, and only a persistable variable can change",
                    quote(name));
    }
    if (read_here && !def.in_place) fail_argument("it cannot change {} in place", quote(name));
  }
  return new_outputs;
}

void check_and_append(BlockDesc& block, OpDesc op, const NameSet* written_before) {
  try {
    for (VarDesc& var : infer_new_outputs(block, op, written_before))
      declare_var(block, std::move(var));
  } catch (const Error& error) {
    throw in_op(op, error);
  }
  block.ops.push_back(std::move(op));
}

}  // namespace

void append_op(BlockDesc& block, OpDesc op) { check_and_append(block, std::move(op), nullptr); }

void append_op(BlockDesc& block, OpDesc op, NameSet& written) {
  check_and_append(block, std::move(op), &written);
  for (std::string& name : all_outputs(block.ops.back())) written.insert(std::move(name));
}

void Block::append_op(OpDesc op) {
  flotilla::append_op(ProgramAccess::edit(program_).blocks[index_], std::move(op));
}

// Each op is appended afresh, so a stored program passes the same checks as a new one.
Program Program::parse(std::string_view bytes) {
  return ProgramAccess::make(parse_program_desc(bytes, append_op));
}

}  // namespace flotilla
