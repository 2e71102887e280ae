// The primitives that kernels are written over, as the CPU supplies them. Every sum is taken in a
// fixed order, so results do not depend on the instruction set that a loop runs with.
#pragma once

#include <algorithm>
#include <cstdint>

// Tells the compiler what `for_each` promises: no iteration depends on another.
#ifdef __clang__
#define FLOTILLA_INDEPENDENT_ITERATIONS
#else
#define FLOTILLA_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

namespace flotilla {

// A row-major matrix as a product uses it: `transposed` says that memory holds its transpose.
template <typename T>
struct Operand {
  const T* elements;
  bool transposed = false;
};

class CpuDevice {
 public:
  // body(i) for each i in [0, count), in any order.
  template <typename Body>
  static void for_each(int64_t count, Body body) {
    vectorized([=] {
      FLOTILLA_INDEPENDENT_ITERATIONS
      for (int64_t i = 0; i < count; ++i) body(i);
    });
  }

  // body(row, column) for each cell, in any order.
  template <typename Body>
  static void for_each(int64_t rows, int64_t columns, Body body) {
    vectorized([=] {
      for (int64_t r = 0; r < rows; ++r) {
        FLOTILLA_INDEPENDENT_ITERATIONS
        for (int64_t c = 0; c < columns; ++c) body(r, c);
      }
    });
  }

  // Views elements as [outer, kept, inner]. out[k] = the sum of term(element, k) over the rest.
  template <typename T, typename Term>
  static void reduce(int64_t outer, int64_t kept, int64_t inner, T* out, Term term) {
    std::fill_n(out, kept, T{0});
    vectorized([=] {
      for (int64_t o = 0; o < outer; ++o) {
        if (inner == 1) {
          FLOTILLA_INDEPENDENT_ITERATIONS
          for (int64_t k = 0; k < kept; ++k) out[k] += term(o * kept + k, k);
          continue;
        }
        for (int64_t k = 0; k < kept; ++k) {
          double sum = 0;
          for (int64_t i = 0; i < inner; ++i) sum += term((o * kept + k) * inner + i, k);
          out[k] += static_cast<T>(sum);
        }
      }
    });
  }

  // out[m, n] = a[m, k] b[k, n]
  static void product(int64_t m, int64_t n, int64_t k, Operand<float> a, Operand<float> b,
                      float* out);
  static void product(int64_t m, int64_t n, int64_t k, Operand<double> a, Operand<double> b,
                      double* out);

  // out[i, :] = rows[index[i], :], or zeros where the index is negative.
  template <typename T>
  static void gather(const T* rows, const int64_t* index, int64_t count, int64_t width, T* out) {
    for_each(count, width, [=](int64_t i, int64_t c) {
      out[i * width + c] = index[i] < 0 ? T{0} : rows[index[i] * width + c];
    });
  }

  // out[index[i], :] += rows[i, :], for i in order, but not where the index is negative.
  template <typename T>
  static void scatter_add(const T* rows, const int64_t* index, int64_t count, int64_t width,
                          T* out) {
    vectorized([=] {
      for (int64_t i = 0; i < count; ++i) {
        if (index[i] >= 0) add_row(rows + i * width, width, out + index[i] * width);
      }
    });
  }

  // out[s, :] = the sum of rows[offsets[s] : offsets[s + 1], :]
  template <typename T>
  static void sum_segments(const T* rows, const int64_t* offsets, int64_t segments, int64_t width,
                           T* out) {
    std::fill_n(out, segments * width, T{0});
    vectorized([=] {
      for (int64_t s = 0; s < segments; ++s) {
        for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) {
          add_row(rows + r * width, width, out + s * width);
        }
      }
    });
  }

 private:
  template <typename T>
  static void add_row(const T* row, int64_t width, T* sum) {
    FLOTILLA_INDEPENDENT_ITERATIONS
    for (int64_t c = 0; c < width; ++c) sum[c] += row[c];
  }

  // The binary is portable, so each loop is compiled twice and the processor picks one.
  template <typename Loop>
  static void vectorized(Loop loop) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
      with_avx2(loop);
      return;
    }
#endif
    loop();
  }

#ifdef __x86_64__
  template <typename Loop>
  [[gnu::target("avx2"), gnu::flatten]] static void with_avx2(Loop loop) {
    loop();
  }
#endif
};

}  // namespace flotilla
