#pragma once

#include <concepts>
#include <cstdint>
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

// The size of each dimension. In a program, -1 stands for a size that only a run can tell, which in
// the first dimension is that of the batch. A single number may have no dimensions.
using Shape = std::vector<int64_t>;

}  // namespace flotilla
