// Reads an op's slots and attributes. Whatever is missing or has the wrong type throws an Error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/desc.h"

namespace flotilla {

using Names = std::vector<std::string>;

// Returns the variables in a slot. The list is empty if the slot is absent.
const Names& names_in(const Slots& slots, std::string_view slot);

// Returns the variable in a slot. Throws unless there is exactly one.
const std::string& name_in(const Slots& slots, std::string_view slot);

// These return the variables of all slots, but for the empty names that stand for unwanted outputs.
Names all_inputs(const OpDesc& op);
Names all_outputs(const OpDesc& op);
Names all_variables(const OpDesc& op);

// Replaces the name in every input and output slot.
void rename_variable(OpDesc& op, const std::string& from, const std::string& to);

// Returns an attribute. T is one of Attribute's types, and an integer may be read as a double.
template <typename T>
T attr(const OpDesc& op, std::string_view name);

// Returns an attribute, or `fallback` if the op lacks it.
template <typename T>
T attr(const OpDesc& op, std::string_view name, T fallback) {
  if (op.attrs.contains(name)) return attr<T>(op, name);
  return fallback;
}

// Returns text such as "y = mul(X=x, Y=w)".
std::string signature(const OpDesc& op);

// Returns the error with the op's signature added to its message, unless the error is about the job
// as a whole.
Error in_op(const OpDesc& op, const Error& error);

}  // namespace flotilla
