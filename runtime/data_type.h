#pragma once

#include <concepts>
#include <cstdint>
#include <vector>

namespace flotilla {

// The type of a tensor's elements.
enum class DataType { kFloat32, kFloat64, kInt64 };

inline constexpr DataType kFloat32 = DataType::kFloat32;
inline constexpr DataType kFloat64 = DataType::kFloat64;
inline constexpr DataType kInt64 = DataType::kInt64;

// The C++ types that a tensor can hold.
template <typename T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, int64_t>;

// The DataType that stands for a C++ type.
template <Element T>
inline constexpr DataType kDataTypeOf = std::same_as<T, float>    ? kFloat32
                                        : std::same_as<T, double> ? kFloat64
                                                                  : kInt64;

// The size of each dimension. In a program, a first dimension of -1 stands for the size of the
// batch.
using Shape = std::vector<int64_t>;

}  // namespace flotilla
