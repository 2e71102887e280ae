#include "flotilla/runtime/cpu/image_primitives.h"

#include <dnnl.hpp>
#include <unordered_map>
#include <vector>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/cpu/one_thread.h"
#include "flotilla/runtime/tensor/host_memory.h"

namespace flotilla::image_primitives {
namespace {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

constexpr auto kDirect = dnnl::algorithm::convolution_direct;
constexpr auto kTraining = dnnl::prop_kind::forward_training;

Layout layout_of(const Dims& dims, Tag tag) { return {dims, dnnl::memory::data_type::f32, tag}; }

// A geometry in oneDNN's terms.
struct Sizes {
  explicit Sizes(const Geometry& g)
      : x{g.images, g.channels, g.cells[0], g.cells[1]},
        filter{g.outputs, g.channels, g.taps[0], g.taps[1]},
        out{g.images, g.outputs, g.positions[0], g.positions[1]},
        taps(g.taps.begin(), g.taps.end()),
        strides(g.strides.begin(), g.strides.end()),
        before(g.padding.begin(), g.padding.end()) {
    for (size_t axis = 0; axis < 2; ++axis) {
      gaps.push_back(g.dilations[axis] - 1);
      const int64_t last_cell =
          (g.positions[axis] - 1) * g.strides[axis] + (g.taps[axis] - 1) * g.dilations[axis];
      after.push_back(std::max<int64_t>(last_cell + 1 - g.padding[axis] - g.cells[axis], 0));
    }
  }

  Dims x, filter, out, taps, strides, before, after, gaps;
};

// One run of a primitive on row-major tensors. oneDNN chooses the layouts that it computes in, so
// the tensors are copied into those and back. It keeps its generated code in a cache of its own.
class Call {
 public:
  // Describes a primitive. A backward one needs the forward one's description as `hint`.
  template <typename Primitive>
  static auto describe(const auto& arguments, const auto&... hint) {
    const auto make = [&](const auto&... each) {
#if DNNL_VERSION_MAJOR >= 3
      return typename Primitive::primitive_desc(engine(), each..., hint...);
#else
      return
          typename Primitive::primitive_desc(typename Primitive::desc(each...), engine(), hint...);
#endif
    };
    return std::apply(make, arguments);
  }

  void add_scratch(int role, const Layout& layout) {
    buffers_.push_back(take_buffer(std::max<size_t>(layout.get_size(), 1)));
    arguments_[role] = dnnl::memory(layout, engine(), buffers_.back().memory.get());
  }

  void add_input(int role, const Layout& layout, const Dims& dims, const float* values) {
    // oneDNN has one type for the memory that it reads and the memory that it writes.
    dnnl::memory given(layout_of(dims, Tag::abcd), engine(), const_cast<float*>(values));
    arguments_[role] = given;
    if (layout == given.get_desc()) return;
    add_scratch(role, layout);
    dnnl::reorder(given, arguments_[role]).execute(stream_, given, arguments_[role]);
  }

  void run(const dnnl::primitive& primitive) { primitive.execute(stream_, arguments_); }

  void run_into(const dnnl::primitive& primitive, int role, const Layout& layout, const Dims& dims,
                float* values) {
    dnnl::memory wanted(layout_of(dims, Tag::abcd), engine(), values);
    arguments_[role] = wanted;
    const bool needs_copy = layout != wanted.get_desc();
    if (needs_copy) add_scratch(role, layout);
    run(primitive);
    if (needs_copy)
      dnnl::reorder(arguments_[role], wanted).execute(stream_, arguments_[role], wanted);
    stream_.wait();
  }

 private:
  static const dnnl::engine& engine() {
    static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
    return cpu;
  }

  dnnl::stream stream_{engine()};
  std::vector<Buffer> buffers_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

// Runs work(sizes, call) on this thread alone.
void with_onednn(const Geometry& geometry, auto work) try {
  const OneThread alone;
  Call call;
  work(Sizes(geometry), call);
} catch (const dnnl::error& error) {
  fail(ErrorCode::kInternal, "oneDNN: {}, with status {}, on images of {} by {}", error.what(),
       static_cast<int>(error.status), geometry.cells[0], geometry.cells[1]);
}

// What the three primitives of a convolution are all described by.
auto convolution_arguments(const Sizes& s) {
  return std::tuple(kDirect, layout_of(s.x, Tag::any), layout_of(s.filter, Tag::any),
                    layout_of(s.out, Tag::any), s.strides, s.gaps, s.before, s.after);
}

auto describe_convolution(const Sizes& sizes) {
  return Call::describe<dnnl::convolution_forward>(
      std::tuple_cat(std::tuple(kTraining), convolution_arguments(sizes)));
}

#if DNNL_VERSION_MAJOR >= 3
using PoolingForward = dnnl::pooling_forward;
using PoolingBackward = dnnl::pooling_backward;
#else
using PoolingForward = dnnl::pooling_v2_forward;
using PoolingBackward = dnnl::pooling_v2_backward;
#endif

auto pooling_arguments(const Sizes& s, bool is_max) {
  return std::tuple(
      is_max ? dnnl::algorithm::pooling_max : dnnl::algorithm::pooling_avg_exclude_padding,
      layout_of(s.x, Tag::abcd), layout_of(s.out, Tag::abcd), s.strides, s.taps, s.gaps, s.before,
      s.after);
}

auto describe_pooling(const Sizes& sizes, bool is_max, dnnl::prop_kind kind) {
  return Call::describe<PoolingForward>(
      std::tuple_cat(std::tuple(kind), pooling_arguments(sizes, is_max)));
}

}  // namespace

void convolve(const Geometry& geometry, const float* x, const float* filter, float* out) {
  with_onednn(geometry, [&](const Sizes& sizes, Call& call) {
    const auto forward = describe_convolution(sizes);
    call.add_input(DNNL_ARG_SRC, forward.src_desc(), sizes.x, x);
    call.add_input(DNNL_ARG_WEIGHTS, forward.weights_desc(), sizes.filter, filter);
    call.run_into(dnnl::convolution_forward(forward), DNNL_ARG_DST, forward.dst_desc(), sizes.out,
                  out);
  });
}

void convolution_input_gradient(const Geometry& geometry, const float* out_gradient,
                                const float* filter, float* x_gradient) {
  with_onednn(geometry, [&](const Sizes& sizes, Call& call) {
    const auto backward = Call::describe<dnnl::convolution_backward_data>(
        convolution_arguments(sizes), describe_convolution(sizes));
    call.add_input(DNNL_ARG_DIFF_DST, backward.diff_dst_desc(), sizes.out, out_gradient);
    call.add_input(DNNL_ARG_WEIGHTS, backward.weights_desc(), sizes.filter, filter);
    call.run_into(dnnl::convolution_backward_data(backward), DNNL_ARG_DIFF_SRC,
                  backward.diff_src_desc(), sizes.x, x_gradient);
  });
}

void convolution_filter_gradient(const Geometry& geometry, const float* out_gradient,
                                 const float* x, float* filter_gradient) {
  with_onednn(geometry, [&](const Sizes& sizes, Call& call) {
    const auto backward = Call::describe<dnnl::convolution_backward_weights>(
        convolution_arguments(sizes), describe_convolution(sizes));
    call.add_input(DNNL_ARG_DIFF_DST, backward.diff_dst_desc(), sizes.out, out_gradient);
    call.add_input(DNNL_ARG_SRC, backward.src_desc(), sizes.x, x);
    call.run_into(dnnl::convolution_backward_weights(backward), DNNL_ARG_DIFF_WEIGHTS,
                  backward.diff_weights_desc(), sizes.filter, filter_gradient);
  });
}

void pool(const Geometry& geometry, bool is_max, const float* x, float* out) {
  with_onednn(geometry, [&](const Sizes& sizes, Call& call) {
    const auto forward = describe_pooling(sizes, is_max, dnnl::prop_kind::forward_inference);
    call.add_input(DNNL_ARG_SRC, forward.src_desc(), sizes.x, x);
    call.run_into(PoolingForward(forward), DNNL_ARG_DST, forward.dst_desc(), sizes.out, out);
  });
}

void pool_gradient(const Geometry& geometry, bool is_max, const float* out_gradient, const float* x,
                   float* x_gradient) {
  with_onednn(geometry, [&](const Sizes& sizes, Call& call) {
    const auto forward = describe_pooling(sizes, is_max, kTraining);
    if (is_max) {
      // The forward primitive notes in its workspace which cell of each window is the largest.
      call.add_input(DNNL_ARG_SRC, forward.src_desc(), sizes.x, x);
      call.add_scratch(DNNL_ARG_DST, forward.dst_desc());
      call.add_scratch(DNNL_ARG_WORKSPACE, forward.workspace_desc());
      call.run(PoolingForward(forward));
    }
    const auto backward =
        Call::describe<PoolingBackward>(pooling_arguments(sizes, is_max), forward);
    call.add_input(DNNL_ARG_DIFF_DST, backward.diff_dst_desc(), sizes.out, out_gradient);
    call.run_into(PoolingBackward(backward), DNNL_ARG_DIFF_SRC, backward.diff_src_desc(), sizes.x,
                  x_gradient);
  });
}

}  // namespace flotilla::image_primitives
