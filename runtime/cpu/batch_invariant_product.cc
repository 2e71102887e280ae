#include "flotilla/runtime/cpu/batch_invariant_product.h"

#include <algorithm>
#include <cstring>

#include "flotilla/runtime/cpu/instruction_set.h"
#include "flotilla/runtime/tensor/host_memory.h"

namespace flotilla {
namespace {

// A tile of the result is this many rows by this many vectors, and stays in registers.
constexpr int64_t kTileRows = 4;
constexpr int64_t kTileVectors = 2;

// One product, with vectors of kVectorBytes. A vector's lanes are different columns of the result,
// so its width changes no sum. The methods are inlined into a caller that names the instruction
// set.
template <typename T, int kVectorBytes>
class TiledProduct {
 public:
  TiledProduct(int64_t m, int64_t n, int64_t k, Operand<T> a, Operand<T> b, T* out)
      : m_(m), n_(n), k_(k), a_(a), b_(b), out_(out) {}

  [[gnu::always_inline]] void run() const {
    const Buffer buffer = take_buffer(k_ * kTileColumns * sizeof(T));
    T* panel = reinterpret_cast<T*>(buffer.memory.get());
    for (int64_t column = 0; column < n_; column += kTileColumns) {
      const int64_t columns = std::min(kTileColumns, n_ - column);
      pack_panel(column, columns, panel);
      for (int64_t row = 0; row < m_; row += kTileRows) multiply_tile(row, column, columns, panel);
    }
  }

 private:
  using Vector [[gnu::vector_size(kVectorBytes)]] = T;
  static constexpr int64_t kLanes = kVectorBytes / sizeof(T);
  static constexpr int64_t kTileColumns = kTileVectors * kLanes;

  // Copies some columns of b into a [k, kTileColumns] panel, which is padded with zeros.
  [[gnu::always_inline]] void pack_panel(int64_t column, int64_t columns, T* panel) const {
    for (int64_t term = 0; term < k_; ++term, panel += kTileColumns) {
      if (!b_.transposed && columns == kTileColumns) {
        std::memcpy(panel, b_.elements + term * n_ + column, kTileColumns * sizeof(T));
        continue;
      }
      std::fill_n(panel, kTileColumns, T{0});
      for (int64_t c = 0; c < columns; ++c)
        panel[c] = b_.elements[b_.transposed ? (column + c) * k_ + term : term * n_ + column + c];
    }
  }

  [[gnu::always_inline]] void multiply_tile(int64_t row, int64_t column, int64_t columns,
                                            const T* panel) const {
    // A tile that overhangs the last row computes that row again, and does not store the copies.
    const int64_t rows = std::min(kTileRows, m_ - row);
    const int64_t row_stride = a_.transposed ? 1 : k_;
    const int64_t term_stride = a_.transposed ? m_ : 1;
    const T* left[kTileRows];
    for (int64_t r = 0; r < kTileRows; ++r)
      left[r] = a_.elements + (row + std::min(r, rows - 1)) * row_stride;

    Vector sums[kTileRows][kTileVectors] = {};
    for (int64_t term = 0; term < k_; ++term, panel += kTileColumns) {
      for (int64_t v = 0; v < kTileVectors; ++v) {
        Vector right;
        std::memcpy(&right, panel + v * kLanes, sizeof right);
        for (int64_t r = 0; r < kTileRows; ++r) sums[r][v] += left[r][term * term_stride] * right;
      }
    }
    // Storing from a copy lets the compiler keep the sums in registers.
    Vector tile[kTileRows][kTileVectors];
    for (int64_t r = 0; r < kTileRows; ++r) {
      for (int64_t v = 0; v < kTileVectors; ++v) tile[r][v] = sums[r][v];
    }
    for (int64_t r = 0; r < rows; ++r)
      std::memcpy(out_ + (row + r) * n_ + column, tile[r], columns * sizeof(T));
  }

  int64_t m_;
  int64_t n_;
  int64_t k_;
  Operand<T> a_;
  Operand<T> b_;
  T* out_;
};

#ifdef __x86_64__
template <typename T>
[[gnu::target("avx2")]] void run_with_avx2(const TiledProduct<T, 32>& product) {
  product.run();
}

template <typename T>
[[gnu::target("avx512f")]] void run_with_avx512(const TiledProduct<T, 64>& product) {
  product.run();
}
#endif

}  // namespace

template <typename T>
void batch_invariant_product(int64_t m, int64_t n, int64_t k, Operand<T> a, Operand<T> b, T* out) {
#ifdef __x86_64__
  if (instruction_set() >= InstructionSet::kAvx512) {
    run_with_avx512<T>({m, n, k, a, b, out});
    return;
  }
  if (instruction_set() == InstructionSet::kAvx2) {
    run_with_avx2<T>({m, n, k, a, b, out});
    return;
  }
#endif
  TiledProduct<T, 16>(m, n, k, a, b, out).run();
}

template void batch_invariant_product(int64_t, int64_t, int64_t, Operand<float>, Operand<float>,
                                      float*);
template void batch_invariant_product(int64_t, int64_t, int64_t, Operand<double>, Operand<double>,
                                      double*);

}  // namespace flotilla
