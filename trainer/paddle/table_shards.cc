#include "flotilla/trainer/paddle/table_shards.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "flotilla/runtime/base/text.h"
#include "flotilla/runtime/os/file.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/data/formats/format.h"
#include "flotilla/trainer/data/schema/cell_values.h"

namespace flotilla::paddle {
namespace {

constexpr int kCounterColumns = 5;
constexpr size_t kWeightsPerPage = 1 << 18;

// The state that one of Paddle's sparse optimizers stores in a row.
struct StateLayout {
  size_t state_size(size_t weight_count) const { return per_weight * weight_count + fixed; }

  size_t per_weight;
  size_t fixed;
  // Whether the last two numbers are powers of Adam's betas. If not, all are sums of squares.
  bool ends_in_beta_powers;
};

constexpr std::array<StateLayout, 5> kStateLayouts = {{
    {.per_weight = 0, .fixed = 0, .ends_in_beta_powers = false},  // Plain SGD.
    {.per_weight = 0, .fixed = 1, .ends_in_beta_powers = false},  // Adagrad, by row.
    {.per_weight = 1, .fixed = 0, .ends_in_beta_powers = false},  // Adagrad, by weight.
    {.per_weight = 2, .fixed = 2, .ends_in_beta_powers = true},   // Adam, by weight.
    {.per_weight = 0, .fixed = 4, .ends_in_beta_powers = true},   // Adam, by row.
}};

// Calls visit(id, numbers) for each row, with the numbers that follow its counters. An error gets
// the file's name and the line's number.
template <typename Visitor>
void visit_shard_rows(const std::vector<std::filesystem::path>& files, Visitor visit) {
  std::vector<double> numbers;
  for (const std::filesystem::path& file : files) {
    LineReader lines = open_lines(file);
    while (const std::optional<std::string_view> line = lines.next()) {
      std::string_view rest = trim(*line);
      if (rest.empty()) continue;
      try {
        const int64_t id = parse_id(take_word(rest));
        numbers.clear();
        for (int column = 0; !rest.empty(); ++column) {
          const double number = parse_value(take_word(rest));
          if (column >= kCounterColumns) numbers.push_back(number);
        }
        if (numbers.empty()) fail(ErrorCode::kBadData, "the row ends before its first weight");
        visit(id, numbers);
      } catch (const Error& error) {
        fail(error.code(), "{}: {}", describe_line(lines.name(), lines.line_number()),
             error.what());
      }
    }
  }
}

int shard_number_of(const std::filesystem::path& file) {
  constexpr size_t kDigits = 5;
  return std::stoi(file.filename().native().substr(std::string_view("part-000-").size(), kDigits));
}

void expect_each_shard_once(const std::vector<std::filesystem::path>& files) {
  std::vector<int> numbers;
  numbers.reserve(files.size());
  for (const std::filesystem::path& file : files) numbers.push_back(shard_number_of(file));
  std::ranges::sort(numbers);
  for (int shard = 0; shard < std::ssize(numbers); ++shard) {
    if (numbers[shard] == shard) continue;
    fail(ErrorCode::kBadData, "{} has shard {} {}", quote(files.front().parent_path().native()),
         std::min(shard, numbers[shard]),
         numbers[shard] < shard ? "twice" : "missing; gather every server's files there");
  }
}

}  // namespace

std::vector<std::filesystem::path> TableShards::files_in(const std::filesystem::path& folder) {
  const std::string plain = "part-[0-9][0-9][0-9]-[0-9][0-9][0-9][0-9][0-9]";
  std::vector<std::filesystem::path> files;
  if (!is_directory(folder)) return files;
  for (const std::string& name : names_in_folder(folder)) {
    const std::string pattern = name.ends_with(".gz") ? plain + ".gz" : plain;
    if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) files.push_back(folder / name);
  }
  std::ranges::sort(files);
  return files;
}

TableShards::TableShards(const std::filesystem::path& folder)
    : folder_(folder), files_(files_in(folder)) {
  expect_each_shard_once(files_);
  visit_shard_rows(files_, [&](int64_t, const std::vector<double>& numbers) {
    const size_t size = numbers.size();
    // A table's rows have at most two lengths: that of a rare id, and that of the other ids.
    if (shortest_row_ < longest_row_ && size != shortest_row_ && size != longest_row_) {
      constexpr size_t kLeadingColumns = 1 + kCounterColumns;  // The id and the counters.
      fail(ErrorCode::kBadData, "the row has {} values, and earlier ones {} or {}",
           size + kLeadingColumns, shortest_row_ + kLeadingColumns, longest_row_ + kLeadingColumns);
    }
    ++row_count_;
    shortest_row_ = std::min(shortest_row_, size);
    longest_row_ = std::max(longest_row_, size);
    column_minima_.resize(longest_row_, INFINITY);
    column_maxima_.resize(longest_row_, -INFINITY);
    for (size_t column = 0; column < size; ++column) {
      column_minima_[column] = std::min(column_minima_[column], numbers[column]);
      column_maxima_[column] = std::max(column_maxima_[column], numbers[column]);
    }
  });
}

std::vector<size_t> TableShards::first_state_sizes(int64_t width,
                                                   bool allow_mixed_optimizers) const {
  if (longest_row_ == 0) return {0};
  // Sums of squares are never negative, and the powers of the betas lie between 0 and 1.
  const auto could_be_state = [&](const StateLayout& layout, size_t end, size_t size) {
    const size_t checked_columns = layout.ends_in_beta_powers ? 2 : size;
    for (size_t column = end - checked_columns; column < end; ++column) {
      if (column_minima_[column] < 0) return false;
      if (layout.ends_in_beta_powers && column_maxima_[column] > 1) return false;
    }
    return true;
  };
  const size_t other_weights = width - 1;
  std::set<size_t> with_one_optimizer;
  std::set<size_t> with_two_optimizers;
  for (const StateLayout& first : kStateLayouts) {
    const size_t first_state = first.state_size(1);
    const size_t rare_row = 1 + first_state;
    for (const StateLayout& second : kStateLayouts) {
      const size_t second_state = second.state_size(other_weights);
      const size_t full_row = rare_row + other_weights + second_state;
      const bool lengths_fit =
          longest_row_ == full_row && (shortest_row_ == full_row || shortest_row_ == rare_row);
      if (lengths_fit && could_be_state(first, rare_row, first_state) &&
          could_be_state(second, full_row, second_state))
        (&first == &second ? with_one_optimizer : with_two_optimizers).insert(first_state);
    }
  }
  const bool needs_two = with_one_optimizer.empty() && allow_mixed_optimizers;
  const std::set<size_t>& sizes = needs_two ? with_two_optimizers : with_one_optimizer;
  return {sizes.begin(), sizes.end()};
}

// Any rows fit a table that plain SGD trained, in which every number is a weight. But optimizer
// state ends in a number that is never negative, and a weight is seldom so in many rows. Such a
// last column is therefore evidence against that width.
bool TableShards::suggests(int64_t width) const {
  constexpr int64_t kMinRowsForEvidence = 6;
  const bool ends_in_state =
      row_count_ >= kMinRowsForEvidence && column_maxima_.back() > 0 && column_minima_.back() >= 0;
  const bool would_be_all_weights = std::cmp_equal(longest_row_, width);
  if (ends_in_state && would_be_all_weights) return false;
  return !first_state_sizes(width, /*allow_mixed_optimizers=*/false).empty();
}

void TableShards::expect_one_reading(int64_t width) const {
  if (first_state_sizes(width).size() == 1) return;
  fail(ErrorCode::kBadData,
       "the rows in {} fit several of Paddle's optimizers, so their weights cannot be told from "
       "their state",
       quote(folder_.native()));
}

void TableShards::read(DataType dtype, int64_t width,
                       const std::function<void(const SparseRows&)>& take) const {
  const size_t first_state = first_state_sizes(width).at(0);
  std::vector<int64_t> ids;
  std::vector<double> weights;
  const auto flush = [&] {
    SparseRows page{Tensor::from({std::ssize(ids)}, ids)};
    with_float_type(dtype, [&]<typename T>(T) {
      std::ranges::copy(weights, overwrite<T>(page.values, {std::ssize(ids), width}));
    });
    take(page);
    ids.clear();
    weights.clear();
  };
  visit_shard_rows(files_, [&](int64_t id, const std::vector<double>& numbers) {
    ids.push_back(id);
    weights.push_back(numbers.front());
    const bool is_full_row = numbers.size() == longest_row_;
    for (int64_t column = 1; column < width; ++column)
      weights.push_back(is_full_row ? numbers.at(first_state + column) : 0);
    if (weights.size() >= kWeightsPerPage) flush();
  });
  flush();
}

}  // namespace flotilla::paddle
