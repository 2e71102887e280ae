// Float64 products, through Eigen.
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

#include "flotilla/runtime/cpu/batch_invariant_product.h"
#include "flotilla/runtime/cpu/cpu_device.h"

namespace flotilla {
namespace {

// Calls `body` with the operand as a [rows, columns] matrix.
template <typename Body>
void with_matrix(Operand<double> operand, int64_t rows, int64_t columns, Body body) {
  using Eigen::Dynamic;
  if (operand.transposed) {
    using Matrix = Eigen::Matrix<double, Dynamic, Dynamic, Eigen::ColMajor>;
    body(Eigen::Map<const Matrix>(operand.elements, rows, columns));
  } else {
    using Matrix = Eigen::Matrix<double, Dynamic, Dynamic, Eigen::RowMajor>;
    body(Eigen::Map<const Matrix>(operand.elements, rows, columns));
  }
}

}  // namespace

void CpuDevice::product(Precision precision, int64_t m, int64_t n, int64_t k, Operand<double> a,
                        Operand<double> b, double* out) {
  if (precision == Precision::kBatchInvariant) {
    batch_invariant_product(m, n, k, a, b, out);
    return;
  }
  using Result = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  with_matrix(a, m, k, [&](const auto& left) {
    with_matrix(b, k, n,
                [&](const auto& right) { Eigen::Map<Result>(out, m, n).noalias() = left * right; });
  });
}

}  // namespace flotilla
