#include "flotilla/fleet/job/tuning/search_budget.h"

#include <algorithm>
#include <cmath>

#include "flotilla/trainer/data/schema/schema.h"
#include "flotilla/trainer/models/ready_model.h"

namespace flotilla::job {
namespace {

int64_t slots_in(const Schema& schema) {
  return std::ranges::count_if(schema.columns(), is_slot) + schema.crosses_size();
}

double deep_weights(const ModelOptions& model, const Schema& schema) {
  auto width = static_cast<double>(slots_in(schema) * embedding_dim_of(model));
  for (const Column& column : schema.columns())
    width += column.role() == Column::NUMBERS ? 2 * column.width() : 0;
  double weights = 0;
  for (const int64_t size : model.hidden)
    weights += std::exchange(width, static_cast<double>(size)) * static_cast<double>(size);
  return weights + width * output_count(schema);
}

}  // namespace

double seconds_per_row(const ModelOptions& model, const DataSchema& schema) {
  constexpr double kPerValue = 40e-9;
  constexpr double kPerTableWeight = 4e-9;
  constexpr double kPerDeepWeight = 0.05e-9;
  const Schema& stored = SchemaAccess::of(schema);
  const ModelParts parts = parts_of(model.name);
  const auto table_width = static_cast<double>(
      output_count(stored) + (parts.has_embeddings() ? embedding_dim_of(model) : 0));
  const auto values = static_cast<double>(stored.values_per_row() + stored.crosses_size() + 1);
  return values * (kPerValue + kPerTableWeight * table_width) +
         (parts.deep ? kPerDeepWeight * deep_weights(model, stored) : 0);
}

int64_t most_rows_to_search(const TrainOptions& options, const DataSchema& schema) {
  constexpr int64_t kMostSearchedRows = 300'000;
  constexpr int64_t kMostValues = 8'000'000;  // The rows are held in memory.
  constexpr int64_t kMostSlots = 500;         // Every trial must prepare its programs.
  constexpr double kFewestPasses = 15;        // The opening trials need about this many.
  const Schema& stored = SchemaAccess::of(schema);
  if (slots_in(stored) > kMostSlots) return 0;
  const double affordable = kSearchSeconds / kFewestPasses / seconds_per_row(options.model, schema);
  return std::min({kMostSearchedRows, kMostValues / std::max<int64_t>(stored.values_per_row(), 1),
                   static_cast<int64_t>(affordable)});
}

FoldCounts fold_counts_for(const TrainOptions& options, int64_t rows) {
  constexpr int kMostTested = 5;
  constexpr int64_t kRowsOfAllFolds = 60'000;
  int count = rows > kRowsOfAllFolds ? 10 : kMostTested;
  if (options.holdout)
    count = static_cast<int>(std::min(std::round(1 / *options.holdout), static_cast<double>(rows)));
  const int64_t tested =
      std::clamp<int64_t>(kRowsOfAllFolds / rows, 1, std::min(kMostTested, count));
  return {count, static_cast<int>(tested)};
}

}  // namespace flotilla::job
