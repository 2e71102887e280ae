// Reading an op's slots and attributes. Whatever is missing or mistyped is an Error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/desc.h"

namespace flotilla {

using Names = std::vector<std::string>;

// The slot's variables: none if the slot is absent.
const Names& names_in(const Slots& slots, std::string_view slot);

// The slot's only variable.
const std::string& name_in(const Slots& slots, std::string_view slot);

// These leave out the empty names that stand for unwanted outputs.
Names all_inputs(const OpDesc& op);
Names all_outputs(const OpDesc& op);
Names all_variables(const OpDesc& op);

void rename_variable(OpDesc& op, const std::string& from, const std::string& to);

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

template <typename T>
T attr(const OpDesc& op, std::string_view name, T fallback) {
  if (op.attrs.contains(name)) return attr<T>(op, name);
  return fallback;
}

// Such as "y = mul(X=x, Y=w)".
std::string signature(const OpDesc& op);

// The same error, saying which op it came from.
Error in_op(const OpDesc& op, const Error& error);

}  // namespace flotilla
