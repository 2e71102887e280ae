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

template <typename T>
T attr(const OpDesc& op, std::string_view name) {
  const auto found = op.attrs.find(name);
  if (found == op.attrs.end()) fail_argument("the attribute '{}' is missing", name);
  if (const T* value = std::get_if<T>(&found->second)) return *value;
  if constexpr (std::is_same_v<T, double>) {
    if (const auto* whole = std::get_if<int64_t>(&found->second)) return static_cast<T>(*whole);
  }
  fail_argument("the attribute '{}' has the wrong type", name);
}

template bool attr(const OpDesc&, std::string_view);
template int64_t attr(const OpDesc&, std::string_view);
template double attr(const OpDesc&, std::string_view);
template std::string attr(const OpDesc&, std::string_view);
template std::vector<int64_t> attr(const OpDesc&, std::string_view);
template std::vector<double> attr(const OpDesc&, std::string_view);
template Names attr(const OpDesc&, std::string_view);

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
  // Errors with these codes are about the job, and so are those of an op with no result. It does
  // not matter which op happened to notice them.
  if (error.code() == ErrorCode::kPeerLost || error.code() == ErrorCode::kCancelled ||
      error.code() == ErrorCode::kConfiguration || op.outputs.empty()) {
    return error;
  }
  return {error.code(), fmt::format("{} (in {})", error.what(), signature(op))};
}

}  // namespace flotilla
