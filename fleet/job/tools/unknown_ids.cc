#include "flotilla/fleet/job/tools/unknown_ids.h"

#include <algorithm>

#include "flotilla/runtime/base/log.h"

#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla::job {

UnknownIds::UnknownIds(const TrainedModel& model)
    : schema_(SchemaAccess::of(model.schema)),
      tables_(tables_of(model.network)),
      columns_(schema_.columns_size()) {}

void UnknownIds::add(const Row& row) {
  for (const Row::Feature& feature : row.features) {
    Tally& tally = columns_[feature.column];
    ++tally.ids;
    tally.any_is_known =
        tally.any_is_known || std::ranges::any_of(tables_, [&](const SparseTable* table) {
          return table->contains(feature.id);
        });
  }
}

void UnknownIds::warn() const {
  constexpr int64_t kTellingIds = 20;
  std::vector<std::string> names;
  for (int c = 0; c < schema_.columns_size(); ++c) {
    const Column& column = schema_.columns(c);
    const bool has_ids =
        is_slot(column) && (column.role() != Column::VARIABLE || column.dtype() == "int64");
    if (has_ids && columns_[c].ids >= kTellingIds && !columns_[c].any_is_known)
      names.push_back(column.name());
  }
  if (tables_.empty() || names.empty()) return;
  log(LogLevel::kWarning,
      "the model knows none of the values in these columns, so they count for nothing; check that "
      "they are spelt as in training: {}",
      quote_some(names));
}

}  // namespace flotilla::job
