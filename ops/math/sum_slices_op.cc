#include "flotilla/ops/math/sum_slices_op.h"

#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

template <typename T>
struct PlacedTerm {
  FLOTILLA_HOST_DEVICE T at(int64_t row, int64_t column) const {
    const T value = x[row * stride + column];
    if (kind == SliceTerm::kPlain) return value;
    return kind == SliceTerm::kSquare ? value * value : 2 * value * d[row * d_stride + column];
  }

  // Returns N neighbouring elements, with one branch for them all.
  template <size_t N>
  std::array<T, N> run_at(int64_t row, int64_t column) const {
    std::array<T, N> values;
    for (size_t c = 0; c < N; ++c) values[c] = x[row * stride + column + c];
    if (kind == SliceTerm::kSquare) {
      for (T& value : values) value *= value;
    } else if (kind == SliceTerm::kSquareGradient) {
      for (size_t c = 0; c < N; ++c) values[c] = 2 * values[c] * d[row * d_stride + column + c];
    }
    return values;
  }

  SliceTerm kind;
  const T* x;
  int64_t stride;
  const T* d;
  int64_t d_stride;
};

template <typename Device, typename T>
struct SumSlicesKernel : Kernel {
  explicit SumSlicesKernel(const KernelContext& context)
      : inputs(context.inputs("X")),
        out(context.output("Out")),
        width(attr<int64_t>(context.op, "width")),
        kinds(attr<Shape>(context.op, kTermKinds)),
        sources(attr<Shape>(context.op, kTermSources)),
        columns(attr<Shape>(context.op, kTermColumns)),
        factors(attr<Shape>(context.op, kTermFactors)),
        starts(attr<Shape>(context.op, kSumEnds)) {
    starts.insert(starts.begin(), 0);
    if (starts.back() != std::ssize(kinds) ||
        std::ranges::adjacent_find(starts, std::greater_equal()) != starts.end())
      fail_argument("each sum needs terms of its own");
  }

  void run() override {
    const int64_t rows = row_count(*inputs.at(0));
    place_terms(rows);
    const int64_t sums = std::ssize(starts) - 1;
    const int64_t w = width;
    T* to = overwrite<T>(out, {rows, sums * w});
    const auto uploaded_terms = Device::template upload<PlacedTerm<T>>(terms);
    const auto uploaded_starts = Device::template upload<int64_t>(starts);
    const PlacedTerm<T>* term = uploaded_terms.get();
    const int64_t* start = uploaded_starts.get();
    if constexpr (Device::kIsHost) {
      sum_in_runs(rows, to);
      return;
    }
    Device::for_each(rows, sums * w, [=] FLOTILLA_DEVICE(int64_t r, int64_t c) {
      T sum = term[start[c / w]].at(r, c % w);
      for (int64_t t = start[c / w] + 1; t < start[c / w + 1]; ++t) sum += term[t].at(r, c % w);
      to[r * sums * w + c] = sum;
    });
  }

  void place_terms(int64_t rows) {
    for (const Tensor* input : inputs) {
      if (input->shape().size() != 2 || row_count(*input) != rows)
        fail_argument("{} cannot be added to terms of {} rows", describe(*input), rows);
    }
    terms.clear();
    for (size_t t = 0; t < kinds.size(); ++t) {
      const Tensor& x = *inputs.at(sources.at(t));
      const Tensor& d = *inputs.at(factors.at(t));
      if (columns.at(t) < 0 || columns[t] > x.shape()[1] - width || d.shape()[1] < width)
        fail_argument("{} has no {} columns from {} on", describe(x), width, columns[t]);
      terms.push_back({static_cast<SliceTerm>(kinds[t]), data<T>(x) + columns[t], x.shape()[1],
                       data<T>(d), d.shape()[1]});
    }
  }

  // The CPU keeps a run of a sum's columns in registers while it goes through the terms.
  void sum_in_runs(int64_t rows, T* to) const {
    const int64_t sums = std::ssize(starts) - 1;
    CpuDevice::for_each(rows, [&](int64_t r) {
      for (int64_t s = 0; s < sums; ++s) {
        CpuDevice::in_runs(width, [&]<size_t N>(int64_t column) {
          std::array<T, N> sum = terms[starts[s]].template run_at<N>(r, column);
          for (int64_t t = starts[s] + 1; t < starts[s + 1]; ++t) {
            const std::array<T, N> next = terms[t].template run_at<N>(r, column);
            for (size_t c = 0; c < N; ++c) sum[c] += next[c];
          }
          for (size_t c = 0; c < N; ++c) to[(r * sums + s) * width + column + c] = sum[c];
        });
      }
    });
  }

  std::vector<const Tensor*> inputs;
  Tensor& out;
  int64_t width;
  Shape kinds;
  Shape sources;
  Shape columns;
  Shape factors;
  Shape starts;  // Sum s has the terms from starts[s] to starts[s + 1].
  std::vector<PlacedTerm<T>> terms;
};

}  // namespace

void register_sum_slices_op(TargetRegistry& registry) {
  registry.add({.type = "sum_slices", .kernel = float_kernel<SumSlicesKernel>});
}

}  // namespace flotilla
