#include "flotilla/runtime/program/op_desc.h"

#include <algorithm>

namespace flotilla {
namespace {

void collect(const Slots& slots, Names& all) {
  for (const auto& [slot, names] : slots) {
    std::ranges::copy_if(names, std::back_inserter(all),
                         [](const std::string& name) { return !name.empty(); });
  }
}

}  // namespace

const Names& names_in(const Slots& slots, std::string_view slot) {
  static const Names none;
  const auto found = slots.find(slot);
  return found == slots.end() ? none : found->second;
}

const std::string& name_in(const Slots& slots, std::string_view slot) {
  const Names& names = names_in(slots, slot);
  if (names.size() != 1) {
    fail_argument("the slot '{}' takes one variable, but has {}", slot, names.size());
  }
  return names.front();
}

Names all_inputs(const OpDesc& op) {
  Names all;
  collect(op.inputs, all);
  return all;
}

Names all_outputs(const OpDesc& op) {
  Names all;
  collect(op.outputs, all);
  return all;
}

Names all_variables(const OpDesc& op) {
  Names all = all_inputs(op);
  collect(op.outputs, all);
  return all;
}

void rename_variable(OpDesc& op, const std::string& from, const std::string& to) {
  for (Slots* slots : {&op.inputs, &op.outputs}) {
    for (auto& [slot, names] : *slots) std::ranges::replace(names, from, to);
  }
}

std::string signature(const OpDesc& op) {
  Names arguments;
  for (const auto& [slot, names] : op.inputs) {
    arguments.push_back(names.size() == 1 ? fmt::format("{}={}", slot, names.front())
                                          : fmt::format("{}=[{}]", slot, join(names)));
  }
  const Names outputs = all_outputs(op);
  return printable(fmt::format("{}{}{}({})", join(outputs), outputs.empty() ? "" : " = ", op.type,
                               join(arguments)));
}

Error in_op(const OpDesc& op, const Error& error) {
  // These, like the errors of an op with no result, are about the job, and the op that happened to
  // notice is beside the point.
  if (error.code() == ErrorCode::kPeerLost || error.code() == ErrorCode::kCancelled ||
      error.code() == ErrorCode::kConfiguration || op.outputs.empty()) {
    return error;
  }
  return {error.code(), fmt::format("{} (in {})", error.what(), signature(op))};
}

}  // namespace flotilla
