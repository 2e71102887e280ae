// The auc op, which counts scores in evenly spaced buckets from step to step, as Paddle's does.
#include "flotilla/ops/support/define_op.h"

namespace flotilla {
namespace {

// The layout of an op's counts, which is the same for both classes. Without a window, they begin
// with the totals. With one, they are each of its steps' counts, the totals, and the number of
// steps.
struct AucLayout {
  explicit AucLayout(const OpDesc& op)
      : buckets(std::clamp<int64_t>(attr<int64_t>(op, "num_thresholds"), 0, kMost) + 1),
        window(attr<int64_t>(op, "slide_steps")) {
    if (buckets < 2 || buckets > kMost || window < 0 || window > kMost)
      fail_argument("num_thresholds must be from 1, and slide_steps from 0, and both below {}",
                    kMost);
  }

  int64_t least_size() const { return (window + 1) * buckets + (window != 0 ? 1 : 0); }

  static constexpr int64_t kMost = 1 << 24;
  int64_t buckets;
  int64_t window;
};

void infer_auc(ShapeContext& context) {
  const VarDesc& scores = context.float_input("Predict");
  expect_var(!scores.shape.empty(), scores, "a row for each example");
  expect_var(context.input("Label").dtype == kInt64, context.input("Label"), "int64");
  for (const std::string slot : {"StatPos", "StatNeg"}) {
    const VarDesc& counts = context.input(slot);
    expect_var(counts.dtype == kInt64 &&
                   element_count(counts.shape) >= AucLayout(context.op()).least_size(),
               counts, "an int64 for each bucket");
    context.set_output_in_place(slot + "Out", slot);
  }
  context.set_output("AUC", {.dtype = kFloat64, .shape = {1}});
}

template <typename Device, typename T>
struct AucKernel : Kernel {
  explicit AucKernel(const KernelContext& context)
      : scores(context.input("Predict")),
        labels(context.input("Label")),
        counts{&context.output("StatNegOut"), &context.output("StatPosOut")},
        out(context.output("AUC")),
        layout(context.op) {}

  void run() override {
    const int64_t examples = row_count(scores);
    if (labels.size() != examples)
      fail_argument("there are {} labels for {} examples", labels.size(), examples);
    const int64_t width = element_count(scores.shape(), 1);
    buckets.clear();
    for (int64_t e = 1; e <= examples; ++e) {
      const T score = data<T>(scores)[e * width - 1];
      if (!(score >= 0 && score <= 1))
        fail_argument("a score is {}, which is not a probability", score);
      buckets.push_back(static_cast<int64_t>(score * static_cast<T>(layout.buckets - 1)));
    }
    const int64_t* negatives = count_class(false);
    const int64_t* positives = count_class(true);
    double area = 0;
    double all_positives = 0;
    double all_negatives = 0;
    for (int64_t b = layout.buckets; b-- > 0;) {
      area += static_cast<double>(negatives[b]) *
              (all_positives + static_cast<double>(positives[b]) / 2);
      all_positives += static_cast<double>(positives[b]);
      all_negatives += static_cast<double>(negatives[b]);
    }
    *overwrite<double>(out, {1}) = area == 0 ? 0 : area / all_positives / all_negatives;
  }

  // Counts the batch's examples of one class, and returns its totals. A label below 0 has no class.
  const int64_t* count_class(bool is_positive) {
    int64_t* all = mutable_data<int64_t>(*counts.at(is_positive ? 1 : 0));
    int64_t* totals = all + layout.window * layout.buckets;
    int64_t* this_step = nullptr;
    if (layout.window != 0) {
      int64_t& steps = totals[layout.buckets];
      this_step = all + static_cast<uint64_t>(steps++) % layout.window * layout.buckets;
      for (int64_t b = 0; b < layout.buckets; ++b) totals[b] -= std::exchange(this_step[b], 0);
    }
    const int64_t* label = data<int64_t>(labels);
    for (size_t e = 0; e < buckets.size(); ++e) {
      if (is_positive ? label[e] <= 0 : label[e] != 0) continue;
      ++totals[buckets[e]];
      if (this_step != nullptr) ++this_step[buckets[e]];
    }
    return totals;
  }

  const Tensor& scores;
  const Tensor& labels;
  std::array<Tensor*, 2> counts;
  Tensor& out;
  AucLayout layout;
  std::vector<int64_t> buckets;  // Of each example of the batch.
};

}  // namespace

void register_auc_host_op(OpRegistry& registry) {
  registry.add({.type = "auc",
                .infer = infer_auc,
                .kernel = float_kernel<AucKernel>,
                .in_place = true,
                .on_host = true});
}

Auc layers::auc(const Variable& scores, const Variable& label, const AucOptions& options) {
  const OpDesc settings{
      .attrs = {{"num_thresholds", options.num_thresholds}, {"slide_steps", options.slide_steps}}};
  const AucLayout layout(settings);
  if (scores.program() != default_main_program() || label.program() != scores.program())
    fail_argument("auc's scores and labels must be in the default main program");
  const Shape shape = layout.window == 0 ? Shape{1, layout.buckets} : Shape{layout.least_size()};
  const Variable positives = create_global_var(shape, 0, kInt64, options.positives_name);
  const Variable negatives = create_global_var(shape, 0, kInt64, options.negatives_name);
  const std::string out = layer_name("auc") + ".tmp_0";
  Block block = default_main_program().global_block();
  const std::string labels = (label.dtype() == kInt64 ? label : cast(label, kInt64)).name();
  block.append_op(
      {"auc",
       {{"Predict", {scores.name()}},
        {"Label", {labels}},
        {"StatPos", {positives.name()}},
        {"StatNeg", {negatives.name()}}},
       {{"AUC", {out}}, {"StatPosOut", {positives.name()}}, {"StatNegOut", {negatives.name()}}},
       settings.attrs});
  block.var(out).set_stop_gradient(true);
  return {block.var(out), positives, negatives};
}

}  // namespace flotilla
