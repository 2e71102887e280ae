// The primitives of CpuDevice, for a device that can only run a body over a grid of indices and
// multiply matrices. No two threads add to one number, so every sum has a fixed order.
#pragma once

#include <numeric>
#include <span>
#include <vector>

#include "flotilla/runtime/device/accelerator.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

// cpu_device.h says what each primitive computes. Here they queue their work on the current
// accelerator, and return before it is done.
//
// Grid::launch(count, body) must queue body(i) for each i below a positive count.
template <typename Grid>
class GridDevice {
 public:
  static constexpr bool kIsHost = false;

  template <typename T>
  static std::shared_ptr<const T> upload(std::span<const T> values) {
    const Buffer buffer = Accelerator::current().upload(std::as_bytes(values));
    return {buffer.memory, reinterpret_cast<const T*>(buffer.memory.get())};
  }

  template <typename Body>
  static void for_each(int64_t count, Body body) {
    if (count > 0) Grid::launch(count, body);
  }

  template <typename Body>
  static void for_each(int64_t rows, int64_t columns, Body body) {
    // Division is slow on a GPU, and much slower in 64 bits.
    const bool is_small = rows * columns <= UINT32_MAX;
    for_each(rows * columns, [=] FLOTILLA_DEVICE(int64_t i) {
      const int64_t row =
          is_small ? static_cast<uint32_t>(i) / static_cast<uint32_t>(columns) : i / columns;
      body(row, i - row * columns);
    });
  }

  // Adds in rounds, in each of which a thread adds up to kFanIn terms into one partial sum, or
  // lane. Neighbouring threads read neighbouring terms.
  template <typename T, typename Term>
  static void reduce(int64_t outer, int64_t kept, int64_t inner, T* out, Term term) {
    const int64_t terms = outer * inner;
    const int64_t lanes = lanes_for(terms);
    const std::shared_ptr<double> scratch = allocate_scratch<double>(lanes * kept);
    double* sums = scratch.get();
    for_each(lanes, kept, [=] FLOTILLA_DEVICE(int64_t lane, int64_t k) {
      double sum = 0;
      for (int64_t j = lane; j < terms; j += lanes) {
        const int64_t o = inner == 1 ? j : (outer == 1 ? 0 : j / inner);
        sum += term((o * kept + k) * inner + j - o * inner, k);
      }
      sums[lane * kept + k] = sum;
    });
    add_lanes(sums, lanes, kept, out);
  }

  template <typename T>
  static void product(Precision precision, int64_t m, int64_t n, int64_t k, Operand<T> a,
                      Operand<T> b, T* out) {
    products(precision, 1, m, n, k, a, b, out);
  }

  template <typename T>
  static void products(Precision precision, int64_t count, int64_t m, int64_t n, int64_t k,
                       Operand<T> a, Operand<T> b, T* out) {
    if (count * m * n == 0 || k == 0) {
      for_each(count * m * n, [=] FLOTILLA_DEVICE(int64_t i) { out[i] = 0; });
      return;
    }
    Driver& driver = Accelerator::current().driver();
    const auto multiply = [&](Arithmetic arithmetic, const void* left, const void* right) {
      driver.multiply(arithmetic, column_major(count, m, n, k, {left, a.transposed, a.stride},
                                               {right, b.transposed, b.stride}, out));
    };
    if constexpr (std::is_same_v<T, double>) {
      multiply(Arithmetic::kDouble, a.elements, b.elements);
    } else if (precision == Precision::kBfloat16 && gains_from_bfloat16(m, n, k) &&
               driver.multiplies_bfloat16()) {
      multiply(Arithmetic::kBfloat16,
               round_to_bfloat16(a.elements, (count - 1) * a.stride + m * k).get(),
               round_to_bfloat16(b.elements, (count - 1) * b.stride + k * n).get());
    } else {
      multiply(precision == Precision::kTf32 ? Arithmetic::kTf32 : Arithmetic::kSingle, a.elements,
               b.elements);
    }
  }

  // The lists of all the parts are uploaded in one copy, and each thread computes one element of
  // `out`.
  template <typename T>
  static void pool(std::span<const BaggedRows<T>> parts, int64_t examples, T* out) {
    // The lists begin with a pair for each column of `out`: its part, and its column in that part.
    std::vector<int64_t>& lists = scratch_list<int64_t>();
    for (int64_t p = 0; p < std::ssize(parts); ++p) {
      for (int64_t c = 0; c < parts[p].width; ++c) lists.insert(lists.end(), {p, c});
    }
    const int64_t columns = std::ssize(lists) / 2;
    const auto for_each_list = [examples](auto& bags, auto visit) {
      const int64_t members = bags.start(examples);
      if (bags.index != nullptr) visit(bags.index, members);
      if (bags.offsets != nullptr) visit(bags.offsets, examples + 1);
    };
    for (const BaggedRows<T>& part : parts) {
      for_each_list(part.bags, [&](const int64_t* list, int64_t size) {
        lists.insert(lists.end(), list, list + size);
      });
    }
    const std::shared_ptr<const int64_t> uploaded_lists = upload<int64_t>(lists);
    const int64_t* next = uploaded_lists.get() + 2 * columns;
    std::vector<BaggedRows<T>> device_parts(parts.begin(), parts.end());
    for (BaggedRows<T>& part : device_parts) {
      for_each_list(part.bags, [&](const int64_t*& list, int64_t size) {
        list = std::exchange(next, next + size);
      });
    }
    const std::shared_ptr<const BaggedRows<T>> uploaded_parts = upload<BaggedRows<T>>(device_parts);
    const BaggedRows<T>* sources = uploaded_parts.get();
    const int64_t* part_and_column = uploaded_lists.get();
    for_each(examples, columns, [=] FLOTILLA_DEVICE(int64_t e, int64_t c) {
      const BaggedRows<T> part = sources[part_and_column[2 * c]];
      const T* column = part.rows + part_and_column[2 * c + 1];
      const int64_t end = part.bags.start(e + 1);
      T sum = 0;
      for (int64_t at = part.bags.start(e); at < end; ++at) {
        const int64_t row = part.bags.row(at);
        if (row >= 0) sum += column[row * part.width];
      }
      out[e * columns + c] = sum;
    });
  }

  // The host, which has the lists, sorts the addresses of the parts' rows by the row of `out` that
  // they are added to. A popular id has thousands of such members, so the device first adds them in
  // runs of kFanIn, and then adds the runs.
  template <typename T>
  static void scatter(std::span<const ScatteredRows<T>> parts, int64_t rows, int64_t width,
                      T* out) {
    std::vector<int64_t> row_starts(rows + 1);
    for_each_member(parts, [&](int64_t row, const T*) { ++row_starts[row + 1]; });
    std::partial_sum(row_starts.begin(), row_starts.end(), row_starts.begin());

    // `starts` holds each row's first run, and then each run's first member. Both lists end with
    // their total.
    std::vector<int64_t>& starts = scratch_list<int64_t>();
    starts.resize(rows + 1);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t at = row_starts[row]; at < row_starts[row + 1]; at += kFanIn)
        starts.push_back(at);
      starts[row + 1] = std::ssize(starts) - rows - 1;
    }
    starts.push_back(row_starts.back());
    std::vector<const T*>& members = scratch_list<const T*>();
    members.resize(row_starts.back());
    for_each_member(parts,
                    [&](int64_t row, const T* member) { members[row_starts[row]++] = member; });

    const std::shared_ptr<const int64_t> uploaded_starts = upload<int64_t>(starts);
    const std::shared_ptr<const T* const> uploaded_members = upload<const T*>(members);
    const std::shared_ptr<T> scratch = allocate_scratch<T>(starts[rows] * width);
    const int64_t* first_run = uploaded_starts.get();
    const int64_t* first_member = first_run + rows + 1;
    const T* const* sources = uploaded_members.get();
    T* run_sums = scratch.get();
    for_each(starts[rows], width, [=] FLOTILLA_DEVICE(int64_t run, int64_t c) {
      T sum = 0;
      for (int64_t at = first_member[run]; at < first_member[run + 1]; ++at) sum += sources[at][c];
      run_sums[run * width + c] = sum;
    });
    for_each(rows, width, [=] FLOTILLA_DEVICE(int64_t row, int64_t c) {
      T sum = 0;
      for (int64_t run = first_run[row]; run < first_run[row + 1]; ++run)
        sum += run_sums[run * width + c];
      out[row * width + c] = sum;
    });
  }

  // The next two are public only because nvcc requires that of a function that holds a kernel's
  // body.

  // Adds up the lanes. Each round folds them onto the first few, whose own sums no other thread
  // reads.
  template <typename T>
  static void add_lanes(double* sums, int64_t lanes, int64_t kept, T* out) {
    do {
      const int64_t terms = std::exchange(lanes, lanes_for(lanes));
      for_each(lanes, kept, [=] FLOTILLA_DEVICE(int64_t lane, int64_t k) {
        double sum = 0;
        for (int64_t j = lane; j < terms; j += lanes) sum += sums[j * kept + k];
        sums[lane * kept + k] = sum;
        if (lanes == 1) out[k] = static_cast<T>(sum);
      });
    } while (lanes > 1);
  }

  static std::shared_ptr<uint16_t> round_to_bfloat16(const float* values, int64_t count) {
    std::shared_ptr<uint16_t> result = allocate_scratch<uint16_t>(count);
    uint16_t* to = result.get();
    for_each(count, [=] FLOTILLA_DEVICE(int64_t i) { to[i] = bfloat16_bits(values[i]); });
    return result;
  }

 private:
  static constexpr int64_t kFanIn = 64;

  static int64_t lanes_for(int64_t terms) {
    return terms <= kFanIn ? 1 : (terms + kFanIn - 1) / kFanIn;
  }

  template <typename T>
  static std::shared_ptr<T> allocate_scratch(int64_t count) {
    const Buffer buffer = Accelerator::current().allocate(count * sizeof(T));
    return {buffer.memory, reinterpret_cast<T*>(buffer.memory.get())};
  }

  // Returns this thread's list of this type, emptied. It keeps its memory from one call to the
  // next.
  template <typename T>
  static std::vector<T>& scratch_list() {
    thread_local std::vector<T> list;
    list.clear();
    return list;
  }

  // Calls visit(row of the result, address) for each of the parts' rows that is added to the
  // result.
  template <typename T, typename Visit>
  static void for_each_member(std::span<const ScatteredRows<T>> parts, Visit visit) {
    for (const ScatteredRows<T> part : parts) {
      for (int64_t e = 0; e < part.bag_count; ++e) {
        for (int64_t at = part.bags.start(e); at < part.bags.start(e + 1); ++at) {
          const int64_t row = part.bags.row(at);
          if (row >= 0) visit(row, part.rows + (part.is_for_each_bag ? e : at) * part.stride);
        }
      }
    }
  }
};

}  // namespace flotilla
