// Prints a program for people to read.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {
namespace {

std::string var_text(const VarDesc& var) {
  const char* lifetime = var.persistable ? "persistable" : "var";
  return fmt::format("  {} {}: {}\n", var.is_parameter ? "parameter" : lifetime,
                     printable(var.name), describe(var));
}

std::string op_text(const OpDesc& op) {
  Names attrs;
  for (const auto& [name, attribute] : op.attrs) {
    const auto text = [](const auto& value) {
      if constexpr (std::is_same_v<decltype(value), const std::string&>) {
        return fmt::format("{:?}", value);
      } else {
        return fmt::format("{}", value);
      }
    };
    attrs.push_back(printable(name) + "=" + std::visit(text, attribute));
  }
  return fmt::format("  {}{}\n", signature(op), attrs.empty() ? "" : " {" + join(attrs) + "}");
}

}  // namespace

std::string Program::to_string() const {
  std::string text;
  int index = 0;
  for (const BlockDesc& block : ProgramAccess::read(*this).blocks) {
    text += fmt::format("block {}:\n", index++);
    for (const auto& [name, var] : block.vars) text += var_text(var);
    for (const OpDesc& op : block.ops) text += op_text(op);
  }
  return text;
}

}  // namespace flotilla
