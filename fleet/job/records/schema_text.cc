#include "flotilla/fleet/job/records/schema_text.h"

#include <algorithm>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/data/schema/labels.h"
#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla::job {
namespace {

std::string describe_scaling(const Schema::Scaling& scaling) {
  return fmt::format("mean {:.6g}, deviation {:.6g}", scaling.mean(), scaling.deviation());
}

std::string describe_label(const Schema::Label& label) {
  if (label.loss() == Schema::Label::SQUARED)
    return "label: a number with " + describe_scaling(label.scaling());
  if (label.loss() == Schema::Label::SOFTMAX)
    return "label: one of " + quote_some({label.values().begin(), label.values().end()});
  if (label.positive().empty()) return "label: positive or negative";
  return "label: positive if " + quote_some({label.positive().begin(), label.positive().end()});
}

std::string describe_column(const Column& column, const Schema& schema) {
  switch (column.role()) {
    case Column::LABEL: {
      const std::vector<int> labels = label_columns(schema);
      const auto own = std::ranges::find(labels, ColumnsByName(schema).find(column.name()));
      return describe_label(label_rules(schema, static_cast<int>(own - labels.begin())));
    }
    case Column::NUMBERS:
      return column.width() == 1 ? "number with " + describe_scaling(column.plain(0))
                                 : fmt::format("{} numbers", column.width());
    case Column::TEXT:
      return "category";
    case Column::TEXT_LIST:
      if (column.list_separator().empty() || column.list_separator() == "|")
        return "list of categories";
      return fmt::format("list of categories with {} between them", quote(column.list_separator()));
    case Column::IDS:
      return "ids";
    case Column::WEIGHTED_IDS:
      if (column.vector_size() != 0)
        return fmt::format("sparse vector of {}", column.vector_size());
      return "ids with values";
    case Column::VARIABLE:
      return "variable of " + printable(column.dtype());
    default:
      return column.is_weight() ? "weight" : "ignored";
  }
}

}  // namespace

std::vector<std::pair<std::string, std::string>> describe_columns(const DataSchema& schema) {
  std::vector<std::pair<std::string, std::string>> lines;
  const Schema& stored = SchemaAccess::of(schema);
  for (const Column& column : stored.columns())
    lines.emplace_back(column.name(),
                       describe_column(column, stored) + (column.is_retired() ? ", retired" : ""));
  for (const Schema::Cross& cross : stored.crosses())
    lines.emplace_back(cross_name(stored, cross), "cross");
  return lines;
}

void log_label_counts(const DataSchema& schema, const std::map<std::string, int64_t>& counts,
                      const std::string& source) {
  constexpr size_t kMostShown = 20;
  const Schema::Label& rules = SchemaAccess::of(schema).label();
  if (rules.positive().empty()) return;
  std::vector<std::string> parts;
  std::vector<std::string> unseen;
  for (const auto& [text, count] : counts) {
    const std::string key = label_key(text);
    const bool is_positive = std::ranges::count(rules.positive(), key, label_key) != 0;
    if (!is_positive && std::ranges::count(rules.values(), key, label_key) == 0)
      unseen.push_back(text);
    if (parts.size() < kMostShown)
      parts.push_back(
          fmt::format("{} of {} ({})", count, quote(text), is_positive ? "positive" : "negative"));
  }
  log(LogLevel::kInfo, "the labels under {}: {}{}", source, join(parts),
      counts.size() > kMostShown ? ", and others" : "");
  if (unseen.empty()) return;
  log(LogLevel::kWarning,
      "these labels under {} were not seen in training, and count as negative: {}", source,
      quote_some(unseen));
}

}  // namespace flotilla::job
