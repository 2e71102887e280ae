#include "flotilla/fleet/job/tuning/candidates.h"

#include <algorithm>
#include <bit>

#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla::job {
namespace {

constexpr double kBoldAccumulator = 16;
constexpr double kLightPenalty = 0.005;
constexpr int kWideEmbeddings = 64;

// An epoch needs enough steps to cool down in.
int step_rows_for(int64_t rows) {
  constexpr int64_t kStepsInEpoch = 50;
  constexpr int64_t kFewestRows = 16;
  return static_cast<int>(
      std::bit_floor<uint64_t>(std::clamp(rows / kStepsInEpoch, kFewestRows, kUsualBatchSize)));
}

}  // namespace

// While a weight's sum of squares is below the accumulator, its steps are those of plain gradient
// descent. So a large accumulator holds rare ids back, as a ridge penalty does.
std::vector<Recipe> opening_recipes(const TrainOptions& options, const DataSchema& schema) {
  // The other optimizers have no accumulator to temper high rates.
  const bool is_adagrad = options.optimizer == "adagrad" && !options.initial_accumulator;
  const double width = rate_for_width(schema);
  const auto recipe_of = [&](double weight_rate, double embedding_rate, double dense_rate,
                             double accumulator, double embedding_l2, bool buckets) {
    Recipe recipe;
    recipe.set_weight_rate(width * (is_adagrad ? weight_rate : 1));
    recipe.set_embedding_rate(width * (is_adagrad ? embedding_rate : 1));
    recipe.set_dense_rate(is_adagrad ? dense_rate : 1);
    recipe.set_accumulator(accumulator);
    recipe.set_embedding_l2(embedding_l2);
    recipe.set_buckets(buckets);
    recipe.set_embedding_min_count(1);
    recipe.set_warmup_steps(10);
    recipe.set_step_rows(step_rows_for(SchemaAccess::of(schema).sample_rows()));
    recipe.set_cooldown(0.7);
    return recipe;
  };
  // The first two suit noisy labels, as clicks are, and the third suits a strong signal.
  std::vector<Recipe> all = {recipe_of(8, 4, 4, 1024, 0.03, false),
                             recipe_of(8, 4, 4, 1024, 0.03, true),
                             recipe_of(8, 4, 2, kBoldAccumulator, 0.03, true)};
  // Here the signal lies in pairs, so the linear part must not learn the rows by heart first.
  if (!parts_of(options.model.name).has_embeddings()) return all;
  all.push_back(recipe_of(0.25, 12, 0.5, 0.1, kLightPenalty, false));
  // The same may hold where most ids are too rare for an embedding, as in large data.
  all.push_back(usual_recipe(options, schema));
  all.back().set_step_rows(all.front().step_rows());
  return all;
}

std::vector<Recipe> neighbours_of(const Recipe& recipe, Setting setting) {
  std::vector<Recipe> both(2, recipe);
  const auto scale = [&](double value, void (Recipe::*set)(double), double factor) {
    (both[0].*set)(value * factor);
    (both[1].*set)(value / factor);
  };
  switch (setting) {
    case Setting::kBuckets:
      both[0].set_buckets(!recipe.buckets());
      break;
    case Setting::kEmbeddingWidth:
      // Wider embeddings are dear, and gain nothing for a model that has to be held back.
      if (recipe.accumulator() <= kBoldAccumulator) both[0].set_embedding_dim(kWideEmbeddings);
      break;
    case Setting::kAccumulator:
      scale(recipe.accumulator(), &Recipe::set_accumulator, 4);
      break;
    case Setting::kEmbeddingL2:
      scale(recipe.embedding_l2(), &Recipe::set_embedding_l2, 2);
      if (recipe.embedding_l2() == 0) both[0].set_embedding_l2(kLightPenalty);
      break;
    case Setting::kEmbeddingRate:
      scale(recipe.embedding_rate(), &Recipe::set_embedding_rate, 2);
      break;
    case Setting::kWeightRate:
      scale(recipe.weight_rate(), &Recipe::set_weight_rate, 2);
      break;
    case Setting::kDenseRate:
      scale(recipe.dense_rate(), &Recipe::set_dense_rate, 4);
      break;
  }
  return both;
}

}  // namespace flotilla::job
