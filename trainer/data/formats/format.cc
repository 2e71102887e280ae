#include "flotilla/trainer/data/formats/format.h"

#include <algorithm>
#include <array>

#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

constexpr std::array<std::pair<std::string_view, FormatKind (*)()>, 7> kFormats = {
    {{"csv", csv_format},
     {"tsv", csv_format},
     {"criteo", criteo_format},
     {"libsvm", libsvm_format},
     {"libfm", libsvm_format},
     {"multislot", multislot_format},
     {"slot", slot_format}}};

}  // namespace

bool ReadingPlan::needs(int column) const {
  const Column::Role role = schema.columns(column).role();
  return role > Column::LABEL || (role == Column::LABEL && labelled) ||
         std::ranges::count(kept, column) != 0;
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

std::string_view take_word(std::string_view& text) {
  const auto* start = std::ranges::find_if_not(text, is_space);
  const auto* end = std::find_if(start, text.end(), is_space);
  text = {end, text.end()};
  return {start, end};
}

void visit_lines(const DataFiles& files, const std::function<bool(std::string_view)>& visit) {
  for (const std::string& path : files.paths) {
    LineReader lines(std::make_unique<ByteStream>(path, files.pipe_command));
    while (const std::optional<std::string_view> line = lines.next()) {
      if (!trim(*line).empty() && !visit(*line)) return;
    }
  }
}

}  // namespace flotilla
