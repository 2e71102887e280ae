// Turns Arrow's results into values or exceptions.
#pragma once

#include <arrow/result.h>

#include <stdexcept>

namespace flotilla {

inline void expect_ok(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <typename T>
T value_of(arrow::Result<T>&& result) {
  expect_ok(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace flotilla
