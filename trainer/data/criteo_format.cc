// Tab-separated: a label, which rows to predict may lack, 13 numbers and 26 categories. An empty
// cell is a missing value. Saved models depend on how numbers are scaled and categories hashed.
#include <algorithm>
#include <cmath>

#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/hash.h"
#include "flotilla/runtime/text.h"
#include "flotilla/trainer/data/format.h"

namespace flotilla {
namespace {

constexpr int kNumbers = 13;
constexpr int kCategories = 26;
constexpr int kInputs = kNumbers + kCategories;

int64_t cell_count(std::string_view line) { return std::ranges::count(line, '\t') + 1; }

std::string_view take_cell(std::string_view& line) {
  const size_t end = std::min(line.find('\t'), line.size());
  const std::string_view cell = trim(line.substr(0, end));
  line.remove_prefix(std::min(end + 1, line.size()));
  return cell.size() >= 2 && cell.front() == '"' && cell.back() == '"'
             ? trim(cell.substr(1, cell.size() - 2))
             : cell;
}

class CriteoFormat : public Format {
 public:
  Schema schema() const override {
    Schema schema{.dense_width = kNumbers};
    for (int c = 1; c <= kCategories; ++c) schema.slots.push_back(fmt::format("C{}", c));
    return schema;
  }

  // A row may have every value missing.
  bool is_blank(std::string_view line) const override {
    return trim(line).empty() && cell_count(line) != kInputs;
  }

  void parse(std::string_view line, Row& row) override {
    const int64_t count = cell_count(line);
    const bool has_spare_tab = count == kInputs + 2 && line.ends_with('\t');
    check_cell_count(has_spare_tab ? count - 1 : count);
    if (cells_ > kInputs) row.label = parse_label(take_cell(line));
    for (int c = 0; c < kNumbers; ++c) {
      const std::string_view cell = take_cell(line);
      const double value = cell.empty() ? 0 : parse_value(cell);
      row.dense.push_back(std::copysign(std::log1p(std::abs(value)), value));
    }
    for (size_t c = 0; c < kCategories; ++c) {
      const std::string_view cell = take_cell(line);
      if (!cell.empty()) row.features.push_back({c, static_cast<int64_t>(hash_text(cell, c))});
    }
  }

 private:
  // A labelled row that lost its last tab looks like one without a label, so all must be alike.
  void check_cell_count(int64_t count) {
    if (count != kInputs && count != kInputs + 1) {
      fail(ErrorCode::kBadData,
           "the criteo format has {} tab-separated cells (a label, {} numbers and {} categories), "
           "but this line has {}",
           kInputs + 1, kNumbers, kCategories, count);
    }
    if (cells_ != 0 && count != cells_) {
      fail(ErrorCode::kBadData, "this line has {} tab-separated cells, but others have {}", count,
           cells_);
    }
    cells_ = count;
  }

  int64_t cells_ = 0;
};

}  // namespace

std::unique_ptr<Format> make_criteo_format() { return std::make_unique<CriteoFormat>(); }

}  // namespace flotilla
