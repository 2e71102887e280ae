#include "flotilla/trainer/data/formats/format.h"

#include <algorithm>
#include <array>

#include "flotilla/runtime/base/text.h"

namespace flotilla {

// Every format, in the order in which messages list them.
#define FLOTILLA_FOR_EACH_FORMAT(DO) \
  DO(csv)                            \
  DO(tsv)                            \
  DO(jsonl)                          \
  DO(parquet)                        \
  DO(arrow)                          \
  DO(criteo)                         \
  DO(libsvm)                         \
  DO(libfm)                          \
  DO(multislot)                      \
  DO(slot)

#define FLOTILLA_DECLARE_FORMAT(name) FormatKind name##_format();
FLOTILLA_FOR_EACH_FORMAT(FLOTILLA_DECLARE_FORMAT)

namespace {

struct NamedFormat {
  std::string_view name;
  FormatKind (*kind)();
};

#define FLOTILLA_NAME_FORMAT(name) NamedFormat{#name, name##_format},
constexpr std::array kFormats = {FLOTILLA_FOR_EACH_FORMAT(FLOTILLA_NAME_FORMAT)};

}  // namespace

bool ReadingPlan::needs(int column) const {
  const Column::Role role = schema.columns(column).role();
  return role > Column::LABEL ||
         (labelled && (role == Column::LABEL || schema.columns(column).is_weight())) ||
         std::ranges::count(kept, column) != 0;
}

bool ReadingPlan::may_lack(int column) const {
  const Column& described = schema.columns(column);
  return std::ranges::count(kept, column) == 0 &&
         (described.is_retired() || (described.is_weight() && schema.weights_are_optional()));
}

void Format::set_file(std::string name, std::vector<FolderCell> folder_cells) {
  file_name_ = std::move(name);
  folder_cells_ = std::move(folder_cells);
}

std::optional<RowText> Format::next_row(LineReader& lines) {
  while (const std::optional<std::string_view> line = lines.next()) {
    if (!trim(*line).empty()) return RowText{*line, lines.line_number()};
  }
  return std::nullopt;
}

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  names.reserve(kFormats.size());
  for (const auto& [name, kind] : kFormats) names.emplace_back(name);
  return names;
}

FormatKind format_named(std::string_view name) {
  for (const auto& [known, kind] : kFormats) {
    if (known == name) return kind();
  }
  fail(ErrorCode::kConfiguration, "the format is {}; it must be one of {}", quote(name),
       join(format_names()));
}

bool inputs_depend_on_data(const SchemaOptions& options) {
  return format_named(options.format).needs_data(options) ||
         (options.loss == Loss::kSoftmax && options.classes.empty());
}

std::string_view take_word(std::string_view& text) {
  const auto* start = std::ranges::find_if_not(text, is_space);
  const auto* end = std::find_if(start, text.end(), is_space);
  text = {end, text.end()};
  return {start, end};
}

int64_t deciding_rows(const Schema& schema) { return schema.version() == 0 ? 100'000 : INT64_MAX; }

}  // namespace flotilla
