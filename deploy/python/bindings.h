// The parts of the module flotilla._native, and what they share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "flotilla/deploy/cli/option_parser.h"
#include "flotilla/flotilla.h"

namespace flotilla::python {

namespace nb = nanobind;
using namespace nb::literals;

using Path = std::filesystem::path;
using VariableRef = const Variable&;

// Paths and options come as bytes, because a file's name need not be UTF-8.
inline std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline std::vector<std::string> texts_of(const std::vector<nb::bytes>& all) {
  std::vector<std::string> texts;
  texts.reserve(all.size());
  for (const nb::bytes& bytes : all) texts.push_back(text_of(bytes));
  return texts;
}

// Parses keywords that Python has turned into the command's options.
inline void parse_keywords(cli::OptionParser& parser, const std::vector<nb::bytes>& arguments) {
  if (!parser.parse(texts_of(arguments))) cli::fail_usage("only the command takes --help");
}

// Puts the paths or the table of `data` into files that options have described.
void set_data(const DataFiles& data, DataFiles& files);

// Takes what flotilla/_data.py calls Data.
DataFiles files_of(nb::handle data, const std::string& pipe_command);

// Python names the values of an enum by these texts, as the command does.
template <typename Enum>
Enum enum_of(const std::string& text, const std::vector<std::string>& names) {
  return static_cast<Enum>(cli::position_among(names, text));
}

inline Precision precision_of(const std::string& text) {
  return enum_of<Precision>(text, {"f32", "bf16", "tf32", "batch-invariant"});
}

template <typename Class>
void bind_equality(nb::class_<Class>& bound) {
  bound.def("__eq__", std::equal_to<Class>(), nb::is_operator(),
            nb::sig("def __eq__(self, other: object, /) -> bool"));
}

// A class must be bound before a function that has it as a default, so these are in order.
void bind_programs(nb::module_& module);
void bind_parameters(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_custom_ops(nb::module_& module);
void bind_optimizers(nb::module_& module);
void bind_execution(nb::module_& module);
void bind_roles(nb::module_& module);
void bind_fleet(nb::module_& module);
void bind_table_client(nb::module_& module);
void bind_datasets(nb::module_& module);
void bind_data(nb::module_& module);
void bind_training(nb::module_& module);
void bind_scoring(nb::module_& module);
void bind_tools(nb::module_& module);
void bind_profiler(nb::module_& module);

}  // namespace flotilla::python
