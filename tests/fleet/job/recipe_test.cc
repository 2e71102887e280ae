#include "flotilla/fleet/job/tuning/recipe.h"

#include "flotilla/tests/support/testing.h"

namespace flotilla::job {
namespace {

// Returns the factor by which the first hidden layer's weights multiply the learning rate.
double hidden_rate(const std::string& model, Mode mode, int trainers,
                   std::optional<double> learning_rate = {}) {
  const TempFolder folder;
  folder.write("rows", "1 1:1\n0 2:1\n");
  const DataSchema schema = DataSchema::infer({{folder / "rows"}}, {.format = "libsvm"});
  TrainOptions options;
  options.model.name = model;
  options.strategy.mode = mode;
  options.learning_rate = learning_rate;
  const Program main;
  const ProgramGuard guard(main, Program());
  const UniqueNameGuard names;
  build_training_model(schema, options, usual_recipe(options, schema), trainers);
  const Attributes attrs = main.global_block().var("fc_0.w_0").desc().attrs;
  return attrs.contains("learning_rate") ? std::get<double>(attrs.at("learning_rate")) : 1;
}

TEST(Recipe, SlowsTheLayersOfAModelWithNoLinearPartAsItsGradientsGrowStale) {
  EXPECT_EQ(hidden_rate("dnn", Mode::kAsync, 2), 1);
  EXPECT_EQ(hidden_rate("dnn", Mode::kAsync, 4), 1.0 / 3);
  EXPECT_EQ(hidden_rate("dnn", Mode::kHalfAsync, 4), 1);
  EXPECT_EQ(hidden_rate("dnn", Mode::kSsp, 8), 1.0 / 3);
  EXPECT_EQ(hidden_rate("dnn", Mode::kSync, 8), 1);
  EXPECT_EQ(hidden_rate("dnn", Mode::kAsync, 8, 0.05), 1);
  EXPECT_EQ(hidden_rate("deepfm", Mode::kAsync, 8), 1);
}

}  // namespace
}  // namespace flotilla::job
