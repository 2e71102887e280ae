// The parts of the module flotilla._native. flotilla/_native.pyi describes what they give Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "flotilla/trainer/data/data_files.h"

namespace flotilla::python {

namespace nb = nanobind;

// Paths and options come as bytes, because a file's name need not be UTF-8.
inline std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline std::vector<std::string> texts_of(const std::vector<nb::bytes>& all) {
  std::vector<std::string> texts;
  texts.reserve(all.size());
  for (const nb::bytes& bytes : all) texts.push_back(text_of(bytes));
  return texts;
}

// Puts the paths or the table of `data` into files that options have described.
void set_data(const DataFiles& data, DataFiles& files);

void bind_data(nb::module_& module);
void bind_training(nb::module_& module);
void bind_scoring(nb::module_& module);

}  // namespace flotilla::python
