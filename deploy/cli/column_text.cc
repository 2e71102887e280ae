#include "flotilla/deploy/cli/column_text.h"

#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {
namespace {

std::string describe(const Schema::Scaling& scaling) {
  return fmt::format("mean {:.6g}, deviation {:.6g}", scaling.mean(), scaling.deviation());
}

std::string describe(const Schema::Label& label) {
  if (label.loss() == Schema::Label::SQUARED)
    return "label: a number with " + describe(label.scaling());
  if (label.loss() == Schema::Label::SOFTMAX)
    return "label: one of " + quote_some({label.values().begin(), label.values().end()});
  if (label.positive().empty()) return "label: positive or negative";
  return "label: positive if " + quote_some({label.positive().begin(), label.positive().end()});
}

std::string describe(const Column& column, const Schema& schema) {
  switch (column.role()) {
    case Column::LABEL:
      return describe(schema.label());
    case Column::NUMBERS:
      return column.width() == 1 ? "number with " + describe(column.plain(0))
                                 : fmt::format("{} numbers", column.width());
    case Column::TEXT:
      return "category";
    case Column::TEXT_LIST:
      return "list of categories";
    case Column::IDS:
      return "ids";
    case Column::WEIGHTED_IDS:
      return "ids with values";
    case Column::VARIABLE:
      return "variable of " + printable(column.dtype());
    default:
      return "ignored";
  }
}

}  // namespace

std::vector<std::pair<std::string, std::string>> describe_columns(const DataSchema& schema) {
  std::vector<std::pair<std::string, std::string>> lines;
  const Schema& stored = SchemaAccess::of(schema);
  for (const Column& column : stored.columns())
    lines.emplace_back(column.name(), describe(column, stored));
  return lines;
}

}  // namespace flotilla
