// The show_click op, which takes the weights out of rows that count shows and clicks. Its gradient
// op puts the batch's shows and clicks beside the weights' gradients, for a CtrAccessor to add up.
#include "flotilla/ops/support/define_op.h"
#include "flotilla/runtime/table/show_click.h"

namespace flotilla {
namespace {

// Returns how many of the output's columns are counts: the shows and the clicks, or none.
int64_t shown_counts(const OpDesc& op) { return attr(op, "outputs_counts", false) ? 2 : 0; }

void infer_show_click(ShapeContext& context) {
  VarDesc out = context.float_input("X");
  expect_var(out.shape.size() >= 2 && out.shape.back() > kCountColumns, out, "rows with counts");
  out.shape.back() += shown_counts(context.op()) - kCountColumns;
  context.set_output("Out", out);
}

// The shows and the clicks are named by attributes, so that a prediction does not need them.
std::vector<OpDesc> show_click_gradient(const GradientContext& context) {
  std::vector<OpDesc> ops = gradient_op({"X"}, {"X"})(context);
  ops.front().inputs["Show"] = {attr<std::string>(context.op, "show")};
  ops.front().inputs["Click"] = {attr<std::string>(context.op, "click")};
  return ops;
}

template <typename Device, typename T>
struct ShowClickKernel : Kernel {
  explicit ShowClickKernel(const KernelContext& context)
      : x(context.input("X")), out(context.output("Out")), counts(shown_counts(context.op)) {}

  void run() override {
    const int64_t shown = counts;
    const int64_t stride = x.shape().back();
    Shape shape = x.shape();
    const int64_t width = shape.back() = stride + shown - kCountColumns;
    const T* from = data<T>(x);
    T* to = overwrite<T>(out, shape);
    share_offsets(out, x);
    Device::for_each(x.size() / stride, width, [=] FLOTILLA_DEVICE(int64_t r, int64_t c) {
      to[r * width + c] = from[r * stride + (c < shown ? c : c + stride - width)];
    });
  }

  const Tensor& x;
  Tensor& out;
  int64_t counts;
};

template <typename Device, typename T>
struct ShowClickGradKernel : Kernel {
  explicit ShowClickGradKernel(const KernelContext& context)
      : x(context.input("X")),
        shows(context.input("Show")),
        clicks(context.input("Click")),
        out_gradient(context.input("Out@GRAD")),
        x_gradient(context.output("X@GRAD")) {}

  void run() override {
    const int64_t stride = x.shape().back();
    const int64_t width = out_gradient.shape().back();
    const int64_t examples = find_examples(x.size() / stride);
    const std::shared_ptr<const int64_t> uploaded =
        Device::template upload<int64_t>(example_of_row);
    const int64_t* example = uploaded.get();
    const T* show = data<T>(shows);
    const T* click = data<T>(clicks);
    const T* d = data<T>(out_gradient);
    T* to = overwrite_like<T>(x_gradient, x);
    Device::for_each(x.size() / stride, [=] FLOTILLA_DEVICE(int64_t r) {
      T* row = to + r * stride;
      row[kShowsColumn] = show[example[r]] / static_cast<T>(examples);
      row[kClicksColumn] = click[example[r]] / static_cast<T>(examples);
      row[kOccurrencesColumn] = 1 / static_cast<T>(examples);
      for (int64_t c = kCountColumns; c < stride; ++c) row[c] = d[r * width + c + width - stride];
    });
  }

  // Fills `example_of_row`, and returns the number of examples.
  int64_t find_examples(int64_t rows) {
    const Bags bags{.offsets = x.offsets().empty() ? nullptr : x.offsets().data()};
    const int64_t examples = example_count(x);
    if (shows.size() != examples || clicks.size() != examples)
      fail_argument("{} examples have {} shows and {} clicks", examples, shows.size(),
                    clicks.size());
    example_of_row.clear();
    for (int64_t e = 0; e < examples && rows != 0; ++e)
      example_of_row.resize(bags.start(e + 1) * (rows / row_count(x)), e);
    return examples;
  }

  const Tensor& x;
  const Tensor& shows;
  const Tensor& clicks;
  const Tensor& out_gradient;
  Tensor& x_gradient;
  std::vector<int64_t> example_of_row;
};

}  // namespace

void register_show_click_ops(TargetRegistry& registry) {
  registry.add({.type = "show_click",
                .infer = infer_show_click,
                .gradient = show_click_gradient,
                .kernel = float_kernel<ShowClickKernel>});
  registry.add({.type = "show_click_grad", .kernel = float_kernel<ShowClickGradKernel>});
}

#ifndef FLOTILLA_OTHER_DEVICE
Variable layers::cvm(const Variable& x, bool use_cvm) {
  Variable weights = slice(x, {-1}, {2}, {INT32_MAX});
  if (!use_cvm) return weights;
  Variable counts = slice(x, {-1}, {0}, {2});
  counts.set_stop_gradient(true);
  const std::vector<Variable> logs = split(log1p(counts), {1, 1});
  return concat({logs[0], elementwise_sub(logs[1], logs[0]), weights}, -1);
}
#endif

}  // namespace flotilla
