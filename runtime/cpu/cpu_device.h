// The primitives that kernels are written over, as the CPU supplies them. Every sum is taken in a
// fixed order, so results do not depend on the instruction set that a loop runs with.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "flotilla/runtime/base/prefetch.h"
#include "flotilla/runtime/cpu/instruction_set.h"
#include "flotilla/runtime/cpu/operands.h"
#include "flotilla/runtime/place.h"

// Tells the compiler what `for_each` promises: no iteration depends on another.
#ifdef __clang__
#define FLOTILLA_INDEPENDENT_ITERATIONS
#else
#define FLOTILLA_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

// A sanitized build vectorises no loop, so a second copy of each would only slow its compilation.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define FLOTILLA_HAS_AVX2_LOOPS
#endif

namespace flotilla {

// It has no state, so any thread may call any primitive.
class CpuDevice {
 public:
  static constexpr bool kIsHost = true;

  // Makes host values readable by a loop's body, for as long as both the result and the values
  // live. On the CPU that takes no copy.
  template <typename T>
  static std::shared_ptr<const T> upload(std::span<const T> values) {
    return {std::shared_ptr<void>(), values.data()};
  }

  // Calls body(i) for each i in [0, count), in any order.
  template <typename Body>
  static void for_each(int64_t count, Body body) {
    vectorized([=] {
      FLOTILLA_INDEPENDENT_ITERATIONS
      for (int64_t i = 0; i < count; ++i) body(i);
    });
  }

  // Calls body(row, column) for each cell, in any order.
  template <typename Body>
  static void for_each(int64_t rows, int64_t columns, Body body) {
    vectorized([=] {
      for (int64_t r = 0; r < rows; ++r) {
        FLOTILLA_INDEPENDENT_ITERATIONS
        for (int64_t c = 0; c < columns; ++c) body(r, c);
      }
    });
  }

  // Views the elements as [outer, kept, inner], and sets out[k] to the sum of term(element, k) over
  // the outer and inner dimensions.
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

  // Computes out[m, n] = a[m, k] b[k, n].
  static void product(Precision precision, int64_t m, int64_t n, int64_t k, Operand<float> a,
                      Operand<float> b, float* out);
  static void product(Precision precision, int64_t m, int64_t n, int64_t k, Operand<double> a,
                      Operand<double> b, double* out);

  // Computes `count` products, whose results follow each other in `out`.
  template <typename T>
  static void products(Precision precision, int64_t count, int64_t m, int64_t n, int64_t k,
                       Operand<T> a, Operand<T> b, T* out) {
    for (int64_t i = 0; i < count; ++i) {
      product(precision, m, n, k, {a.elements + i * a.stride, a.transposed},
              {b.elements + i * b.stride, b.transposed}, out + i * m * n);
    }
  }

  static bool multiplies_bfloat16();

  // Sums the rows of bag e in each part, and puts those sums side by side in row e of `out`.
  template <typename T>
  static void pool(std::span<const BaggedRows<T>> parts, int64_t examples, T* out) {
    vectorized([=] {
      T* to = out;
      for (int64_t e = 0; e < examples; ++e) {
        for (const BaggedRows<T> part : parts) {
          const int64_t first = part.bags.start(e);
          const int64_t end = part.bags.start(e + 1);
          if (e + kBagsAhead < examples) prefetch_bag(part, e + kBagsAhead);
          in_runs(part.width, [=]<size_t N>(int64_t column) {
            std::array<T, N> sum = {};
            for (int64_t at = first; at < end; ++at) {
              const int64_t row = part.bags.row(at);
              if (row >= 0) add(part.rows + row * part.width + column, sum);
            }
            for (size_t c = 0; c < N; ++c) to[column + c] = sum[c];
          });
          to += part.width;
        }
      }
    });
  }

  // Sets each row of `out` to the sum of the parts' rows whose bags name it.
  template <typename T>
  static void scatter(std::span<const ScatteredRows<T>> parts, int64_t rows, int64_t width,
                      T* out) {
    std::fill_n(out, rows * width, T{0});
    int64_t most_bags = 0;
    for (const ScatteredRows<T>& part : parts) most_bags = std::max(most_bags, part.bag_count);
    const auto add_rows = [=](int64_t columns) {
      for (int64_t e = 0; e < most_bags; ++e) {
        for (const ScatteredRows<T> part : parts) {
          if (e >= part.bag_count) continue;
          for (int64_t at = part.bags.start(e); at < part.bags.start(e + 1); ++at) {
            const int64_t row = part.bags.row(at);
            if (row < 0) continue;
            add_row(part.rows + (part.is_for_each_bag ? e : at) * part.stride, columns,
                    out + row * columns);
          }
        }
      }
    };
    // A linear model's rows are single numbers, which get a loop of their own.
    vectorized([=] { width == 1 ? add_rows(1) : add_rows(width); });
  }

  // Calls body<N>(column) for runs of N columns that cover a row. Rows are short, and a loop of a
  // fixed length needs no set-up to be vectorised.
  template <typename Body>
  static void in_runs(int64_t width, Body body) {
    int64_t column = 0;
    for (; column + 16 <= width; column += 16) body.template operator()<16>(column);
    for (; column + 4 <= width; column += 4) body.template operator()<4>(column);
    for (; column < width; ++column) body.template operator()<1>(column);
  }

 private:
  // Rows that a server has sent are seldom in this core's cache, and bags name them in no order.
  static constexpr int64_t kBagsAhead = 2;

  // Prefetches the start of the bag's first row, if it has one.
  template <typename T>
  static void prefetch_bag(const BaggedRows<T>& part, int64_t bag) {
    const int64_t first = part.bags.start(bag);
    if (first == part.bags.start(bag + 1)) return;
    prefetch_line(part.rows + std::max<int64_t>(part.bags.row(first), 0) * part.width);
  }

  template <typename T, size_t N>
  static void add(const T* row, std::array<T, N>& sum) {
    for (size_t c = 0; c < N; ++c) sum[c] += row[c];
  }

  template <typename T>
  static void add_row(const T* row, int64_t width, T* to) {
    in_runs(width, [=]<size_t N>(int64_t column) {
      std::array<T, N> sum;
      for (size_t c = 0; c < N; ++c) sum[c] = to[column + c];
      add(row + column, sum);
      for (size_t c = 0; c < N; ++c) to[column + c] = sum[c];
    });
  }

  // The binary is portable, so each loop is compiled twice and the processor picks one.
  template <typename Loop>
  static void vectorized(Loop loop) {
#ifdef FLOTILLA_HAS_AVX2_LOOPS
    if (instruction_set() >= InstructionSet::kAvx2) {
      with_avx2(loop);
      return;
    }
#endif
    loop();
  }

#ifdef FLOTILLA_HAS_AVX2_LOOPS
  template <typename Loop>
  [[gnu::target("avx2"), gnu::flatten]] static void with_avx2(Loop loop) {
    loop();
  }
#endif
};

}  // namespace flotilla
