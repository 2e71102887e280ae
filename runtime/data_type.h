#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <vector>

namespace flotilla {

// The type of a tensor's elements.
enum class DataType { kFloat32, kFloat64, kInt64, kInt32, kBool };

inline constexpr DataType kFloat32 = DataType::kFloat32;
inline constexpr DataType kFloat64 = DataType::kFloat64;
inline constexpr DataType kInt64 = DataType::kInt64;
inline constexpr DataType kInt32 = DataType::kInt32;
inline constexpr DataType kBool = DataType::kBool;

// Only these types have gradients, and are computed with on a GPU.
constexpr bool is_float(DataType dtype) { return dtype == kFloat32 || dtype == kFloat64; }

// The C++ types that a tensor can hold.
template <typename T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, int64_t> ||
                  std::same_as<T, int32_t> || std::same_as<T, bool>;

// The DataType that stands for a C++ type.
template <Element T>
inline constexpr DataType kDataTypeOf = std::same_as<T, float>     ? kFloat32
                                        : std::same_as<T, double>  ? kFloat64
                                        : std::same_as<T, int64_t> ? kInt64
                                        : std::same_as<T, int32_t> ? kInt32
                                                                   : kBool;

// These convert between a type and its name, such as "float32".
std::string_view dtype_name(DataType dtype);
DataType parse_dtype(std::string_view name);

// Calls `body` with a zero of the C++ type that a floating-point `dtype` stands for.
template <typename Body>
decltype(auto) with_float_type(DataType dtype, Body&& body) {
  return dtype == kFloat32 ? body(float{}) : body(double{});
}

// Calls `body` with a zero of the C++ type that `dtype` stands for.
template <typename Body>
decltype(auto) with_any_type(DataType dtype, Body&& body) {
  switch (dtype) {
    case kInt64:
      return body(int64_t{});
    case kInt32:
      return body(int32_t{});
    case kBool:
      return body(bool{});
    case kFloat32:
    case kFloat64:
      break;
  }
  return with_float_type(dtype, body);
}

// The size of each dimension. In a program, -1 stands for a size that only a run can tell, which in
// the first dimension is that of the batch. A single number may have no dimensions.
using Shape = std::vector<int64_t>;

}  // namespace flotilla
