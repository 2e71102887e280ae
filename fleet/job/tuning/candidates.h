// The recipes that a search tries.
#pragma once

#include "flotilla/fleet/job/tuning/recipe.h"

namespace flotilla::job {

// Returns the recipes from which a search starts. Each suits another kind of data.
std::vector<Recipe> opening_recipes(const TrainOptions& options, const DataSchema& schema);

// The settings that a search varies, the most telling first.
enum class Setting {
  kBuckets,
  kEmbeddingWidth,
  kAccumulator,
  kEmbeddingL2,
  kEmbeddingRate,
  kWeightRate,
  kDenseRate
};
inline constexpr int kSettingCount = 7;

// Returns the recipes that are one step up and one step down in this setting.
std::vector<Recipe> neighbours_of(const Recipe& recipe, Setting setting);

}  // namespace flotilla::job
