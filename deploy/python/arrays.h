// Converts between tensors and NumPy's arrays. Every function needs the GIL.
#pragma once

#include <nanobind/ndarray.h>

#include "flotilla/deploy/python/bindings.h"

namespace flotilla::python {

// These two differ from a plain object only in the type that signatures show.
class Array : public nb::object {
  NB_OBJECT_DEFAULT(Array, nb::object, "typing.Any", [](PyObject*) { return true; })
  explicit Array(nb::object value) : nb::object(std::move(value)) {}
};
class Dtype : public nb::object {
  NB_OBJECT_DEFAULT(Dtype, nb::object, "typing.Any", [](PyObject*) { return true; })
};

// Takes whatever numpy.dtype does.
DataType dtype_of(nb::handle dtype);
std::string name_of(DataType dtype);

// Python writes an unknown size as None or -1, and is given -1.
using GivenShape = std::vector<std::optional<int64_t>>;
Shape shape_of(const GivenShape& given);
nb::typed<nb::tuple, int, nb::ellipsis> tuple_of(const Shape& shape);

// Copies an array, a list or a Ragged. The values are converted to `dtype` if one is given, and
// otherwise to the nearest type that a tensor has. `what` names the value in an error.
Tensor tensor_of(nb::handle value, std::optional<DataType> dtype, std::string_view what);
std::vector<Tensor> tensors_of(const std::vector<Array>& values, std::string_view what);

// Returns a new array of the tensor's values, whether or not it has offsets.
Array values_of(Tensor tensor);

// Returns a new array, or a Ragged if the tensor has offsets.
Array array_of(Tensor tensor);
std::vector<Array> arrays_of(std::vector<Tensor> tensors);
std::map<std::string, Array> arrays_of(const Feed& feed);

// Python may give a variable by its name.
using VariableOrName = std::variant<Variable, std::string>;
std::vector<Variable> variables_of(const std::vector<VariableOrName>& given,
                                   const Program& program);

// Converts each value to the type of its variable in the program.
Feed feed_of(const std::map<std::string, Array>& values, const Program& program);

}  // namespace flotilla::python
