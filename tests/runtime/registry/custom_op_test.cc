#include <mutex>

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

void like_x(ShapeRuleContext& op) { op.set_output_like("Out", "X"); }

// Product = factor X Y, and Copy = X. Its gradient is made of built-in ops.
CustomOp scaled_product() {
  return {"test_product",
          [](ShapeRuleContext& op) {
            if (op.dtype("X") != kFloat64) throw Error(ErrorCode::kInvalidArgument, "only float64");
            op.set_output_like("Product", "X");
            op.set_output("Copy", kFloat64, op.shape("X"));
          },
          [](GradientMakerContext& op) {
            EXPECT_EQ(op.output_gradient("Copy"), "");
            const std::string scaled = op.output("Product") + "@scaled";
            return std::vector<OpDesc>{{"scale",
                                        {{"X", {op.output_gradient("Product")}}},
                                        {{"Out", {scaled}}},
                                        {{"scale", op.attr<double>("factor")}}},
                                       {"elementwise_mul",
                                        {{"X", {scaled}}, {"Y", {op.input("Y")}}},
                                        {{"Out", {op.input_gradient("X")}}}},
                                       {"elementwise_mul",
                                        {{"X", {scaled}}, {"Y", {op.input("X")}}},
                                        {{"Out", {op.input_gradient("Y")}}}}};
          },
          [](CpuKernelContext& op) {
            for (size_t i = 0; i < op.input<double>("X").size(); ++i) {
              op.output<double>("Product")[i] +=
                  op.attr<double>("factor") * op.input<double>("X")[i] * op.input<double>("Y")[i];
              op.output<double>("Copy")[i] = op.input<double>("X")[i];
            }
          }};
}

class CustomOps : public ProgramTest {
 protected:
  CustomOps() {
    static std::once_flag once;
    std::call_once(once, [] {
      register_op(scaled_product());
      register_op({"test_without_gradient", like_x, {}, [](CpuKernelContext& op) {
                     op.input<float>("Absent");
                   }});
      register_op({"test_without_output", [](ShapeRuleContext&) {}, {}, [](CpuKernelContext&) {}});
    });
  }

  static std::vector<Variable> product(const Variable& x, const Variable& y) {
    return layers::custom("test_product", {{"X", {x}}, {"Y", {y}}}, {{"factor", int64_t{10}}},
                          {"Product", "Copy"});
  }
};

TEST_F(CustomOps, ComputeKeepOffsetsAndSurviveSaving) {
  const Variable x = layers::data("x", {-1, 1}, kFloat64, {.lod_level = 1});
  const Variable pooled = layers::sequence_pool(product(x, x)[0], "sum");
  const TempFolder folder;
  save_inference_model(folder.path(), {x}, {pooled});
  const InferenceModel model = load_inference_model(folder.path());
  for (int run = 0; run < 3; ++run) {
    const Feed feed = {{"x", Tensor::from<double>({3, 1}, {1, 2, 3}, {0, 2, 3})}};
    EXPECT_THAT(numbers_in(executor_.run(model.program, feed, model.targets, model.scope)[0]),
                ElementsAre(50, 90));
  }
}

TEST_F(CustomOps, GiveOnlyTheGradientsThatAreNeeded) {
  const Variable w = layers::create_parameter({1}, kFloat64, {"w", initializer::constant(3)});
  const Variable twice_used = product(product(w, w)[0], layers::fill_constant({1}, kFloat64, 2))[0];
  const Variable gradient = backward(twice_used).front().gradient;
  executor_.run(default_startup_program());
  EXPECT_EQ(executor_.run(default_main_program(), {}, {gradient})[0].item(), 10 * 10 * 2 * 2 * 3);
}

TEST_F(CustomOps, MistakesAreErrorsThatNameTheOp) {
  EXPECT_FAILS(kInvalidArgument, "already registered", register_op(scaled_product()));
  EXPECT_FAILS(kInvalidArgument, "a shape rule and a kernel", register_op({"test_empty"}));
  const Variable w = layers::create_parameter({1});
  EXPECT_FAILS(kInvalidArgument, "only float64 (in ", product(w, w));
  EXPECT_FAILS(kInvalidArgument, "did not set the output 'Out'",
               layers::custom("test_without_output", {{"X", {w}}}));
  EXPECT_FAILS(kInvalidArgument, "no op 'test_absent'", layers::custom("test_absent", {}));
  const Variable out = layers::custom("test_without_gradient", {{"X", {w}}})[0];
  EXPECT_FAILS(kInvalidArgument, "has no gradient", backward(out));
  executor_.run(default_startup_program());
  EXPECT_FAILS(kInvalidArgument, "the slot 'Absent' has no variable",
               executor_.run(default_main_program(), {}, {out}));
}

}  // namespace
}  // namespace flotilla
