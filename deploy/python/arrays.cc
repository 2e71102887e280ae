#include "flotilla/deploy/python/arrays.h"

#include <algorithm>
#include <memory>

namespace flotilla::python {
namespace {

nb::object array_helper(const char* name) {
  return nb::module_::import_("flotilla._arrays").attr(name);
}

// Returns nothing unless the value is an array that needs no conversion.
std::optional<Tensor> copy_of_plain_array(nb::handle value, DataType dtype) {
  return with_any_type(dtype, [&]<typename T>(T) -> std::optional<Tensor> {
    nb::ndarray<const T, nb::c_contig, nb::device::cpu> array;
    if (!nb::try_cast(value, array, /*convert=*/false)) return std::nullopt;
    Tensor tensor(dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()));
    std::copy_n(array.data(), array.size(), tensor.mutable_values<T>().data());
    return tensor;
  });
}

}  // namespace

DataType dtype_of(nb::handle dtype) {
  const auto name =
      nb::cast<std::string>(nb::module_::import_("numpy").attr("dtype")(dtype).attr("name"));
  return enum_of<DataType>(name, {name_of(kFloat32), name_of(kFloat64), name_of(kInt64),
                                  name_of(kInt32), name_of(kBool)});
}

std::string name_of(DataType dtype) { return std::string(flotilla::dtype_name(dtype)); }

Shape shape_of(const GivenShape& given) {
  Shape shape;
  for (const std::optional<int64_t>& size : given) shape.push_back(size.value_or(-1));
  return shape;
}

nb::typed<nb::tuple, int, nb::ellipsis> tuple_of(const Shape& shape) {
  return nb::tuple(nb::cast(shape));
}

Tensor tensor_of(nb::handle value, std::optional<DataType> dtype, std::string_view what) {
  // An array's subclass may mean more than its memory holds, as a masked one does.
  if (dtype && std::string_view(Py_TYPE(value.ptr())->tp_name) == "numpy.ndarray") {
    if (std::optional<Tensor> tensor = copy_of_plain_array(value, *dtype)) return *tensor;
  }
  const nb::object parts =
      array_helper("parts_of")(value, dtype ? nb::cast(name_of(*dtype)) : nb::none(), what);
  const nb::object values = parts[0];
  Tensor tensor = copy_of_plain_array(values, dtype_of(values.attr("dtype"))).value_or(Tensor());
  if (const nb::object offsets = parts[1]; !offsets.is_none())
    tensor.set_offsets(tensor_of(offsets, kInt64, what).to_vector<int64_t>());
  return tensor;
}

std::vector<Tensor> tensors_of(const std::vector<Array>& values, std::string_view what) {
  std::vector<Tensor> tensors;
  tensors.reserve(values.size());
  for (const Array& value : values) tensors.push_back(tensor_of(value, std::nullopt, what));
  return tensors;
}

Array values_of(Tensor tensor) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  auto* kept = new Tensor(std::move(tensor));
  const nb::capsule owner(kept, [](void* own) noexcept { delete static_cast<Tensor*>(own); });
  return Array(with_any_type(kept->dtype(), [&]<typename T>(T) {
    return nb::cast(nb::ndarray<nb::numpy, T>(kept->mutable_values<T>().data(), shape.size(),
                                              shape.data(), owner));
  }));
}

Array array_of(Tensor tensor) {
  const std::vector<int64_t> offsets = tensor.offsets();
  Array values = values_of(std::move(tensor));
  if (offsets.empty()) return values;
  return Array(
      array_helper("Ragged")(values, array_of(Tensor::from({std::ssize(offsets)}, offsets))));
}

std::vector<Array> arrays_of(std::vector<Tensor> tensors) {
  std::vector<Array> arrays;
  arrays.reserve(tensors.size());
  for (Tensor& tensor : tensors) arrays.push_back(array_of(std::move(tensor)));
  return arrays;
}

std::map<std::string, Array> arrays_of(const Feed& feed) {
  std::map<std::string, Array> arrays;
  for (const auto& [name, tensor] : feed) arrays.emplace(name, array_of(tensor));
  return arrays;
}

std::vector<Variable> variables_of(const std::vector<VariableOrName>& given,
                                   const Program& program) {
  std::vector<Variable> variables;
  variables.reserve(given.size());
  for (const VariableOrName& one : given) {
    const auto* name = std::get_if<std::string>(&one);
    variables.push_back(name != nullptr ? program.global_block().var(*name)
                                        : std::get<Variable>(one));
  }
  return variables;
}

Feed feed_of(const std::map<std::string, Array>& values, const Program& program) {
  const Block block = program.global_block();
  Feed feed;
  for (const auto& [name, value] : values) {
    const auto dtype = block.has_var(name) ? std::optional(block.var(name).dtype()) : std::nullopt;
    feed.emplace(name, tensor_of(value, dtype, name));
  }
  return feed;
}

}  // namespace flotilla::python
