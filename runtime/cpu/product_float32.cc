// Float32 products, through oneDNN.
#include <dnnl.hpp>
#include <map>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/cpu/batch_invariant_product.h"
#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/cpu/one_thread.h"
#include "flotilla/runtime/tensor/host_memory.h"

namespace flotilla {
namespace {

Buffer to_bfloat16(const float* values, int64_t count) {
  Buffer buffer = take_buffer(count * sizeof(uint16_t));
  auto* rounded = reinterpret_cast<uint16_t*>(buffer.memory.get());
  CpuDevice::for_each(count, [=](int64_t i) { rounded[i] = bfloat16_bits(values[i]); });
  return buffer;
}

// A product of one shape, for which oneDNN has generated code.
class Bfloat16Product {
 public:
  using Key = std::tuple<int64_t, int64_t, int64_t, bool, bool>;

  explicit Bfloat16Product(const Key& key) {
    using Type = dnnl::memory::data_type;
    const auto [m, n, k, a_is_transposed, b_is_transposed] = key;
    const auto declare = [&](int role, int64_t rows, int64_t columns, Type type, bool transposed) {
      using Tag = dnnl::memory::format_tag;
      const dnnl::memory::desc desc({rows, columns}, type, transposed ? Tag::ba : Tag::ab);
      arguments_[role] = dnnl::memory(desc, engine_, nullptr);
      return desc;
    };
    const dnnl::memory::desc a = declare(DNNL_ARG_SRC, m, k, Type::bf16, a_is_transposed);
    const dnnl::memory::desc b = declare(DNNL_ARG_WEIGHTS, k, n, Type::bf16, b_is_transposed);
    const dnnl::memory::desc out = declare(DNNL_ARG_DST, m, n, Type::f32, false);
#if DNNL_VERSION_MAJOR >= 3
    primitive_ = dnnl::matmul(dnnl::matmul::primitive_desc(engine_, a, b, out));
#else
    primitive_ = dnnl::matmul({dnnl::matmul::desc(a, b, out), engine_});
#endif
  }

  void run(void* a, void* b, float* out) {
    arguments_[DNNL_ARG_SRC].set_data_handle(a);
    arguments_[DNNL_ARG_WEIGHTS].set_data_handle(b);
    arguments_[DNNL_ARG_DST].set_data_handle(out);
    primitive_.execute(stream_, arguments_);
    stream_.wait();
  }

 private:
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::unordered_map<int, dnnl::memory> arguments_;
  dnnl::matmul primitive_;
};

void multiply_in_bfloat16(int64_t m, int64_t n, int64_t k, Operand<float> a, Operand<float> b,
                          float* out) {
  constexpr size_t kMostShapes = 64;
  thread_local std::map<Bfloat16Product::Key, Bfloat16Product> products;
  if (products.size() > kMostShapes) products.clear();
  const Bfloat16Product::Key key{m, n, k, a.transposed, b.transposed};
  products.try_emplace(key, key).first->second.run(to_bfloat16(a.elements, m * k).memory.get(),
                                                   to_bfloat16(b.elements, k * n).memory.get(),
                                                   out);
}

}  // namespace

bool CpuDevice::multiplies_bfloat16() {
  return instruction_set() >= InstructionSet::kAvx512WithBfloat16;
}

void CpuDevice::product(Precision precision, int64_t m, int64_t n, int64_t k, Operand<float> a,
                        Operand<float> b, float* out) try {
  const OneThread alone;
  if (m == 0 || n == 0 || k == 0) {
    std::fill_n(out, m * n, 0.0F);
  } else if (precision == Precision::kBatchInvariant) {
    batch_invariant_product(m, n, k, a, b, out);
  } else if (precision == Precision::kBfloat16 && gains_from_bfloat16(m, n, k) &&
             multiplies_bfloat16()) {
    multiply_in_bfloat16(m, n, k, a, b, out);
  } else {
    dnnl::error::wrap_c_api(
        dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, 1.0F, a.elements,
                   a.transposed ? m : k, b.elements, b.transposed ? k : n, 0.0F, out, n),
        "sgemm failed");
  }
} catch (const dnnl::error& error) {
  fail(ErrorCode::kInternal, "oneDNN: {}, with status {}, on [{}, {}] by [{}, {}]", error.what(),
       static_cast<int>(error.status), m, k, k, n);
}

}  // namespace flotilla
