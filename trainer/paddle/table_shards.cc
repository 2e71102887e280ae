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

constexpr int kCounters = 5;
constexpr size_t kWeightsInAPage = 1 << 18;

// What an optimizer keeps for n weights: per_weight n + fixed numbers.
struct RowRule {
  size_t state_size(size_t weights) const { return per_weight * weights + fixed; }

  size_t per_weight;
  size_t fixed;
  bool ends_in_powers;  // Of Adam's two betas. Otherwise the state is sums of squares.
};

// Plain SGD, Adagrad by row and by weight, and Adam by weight and by row.
constexpr std::array<RowRule, 5> kRowRules = {
    {{0, 0, false}, {0, 1, false}, {1, 0, false}, {2, 2, true}, {0, 4, true}}};

// visit(id, the numbers after the counters)
template <typename Visit>
void visit_shard_rows(const std::vector<std::filesystem::path>& files, Visit visit) {
  std::vector<double> numbers;
  for (const std::filesystem::path& file : files) {
    LineReader lines(std::make_unique<ByteStream>(file, ""));
    while (const std::optional<std::string_view> line = lines.next()) {
      std::string_view rest = trim(*line);
      if (rest.empty()) continue;
      try {
        const int64_t id = parse_id(take_word(rest));
        numbers.clear();
        for (int column = 0; !rest.empty(); ++column) {
          const double number = parse_value(take_word(rest));
          if (column >= kCounters) numbers.push_back(number);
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

void expect_each_shard_once(const std::vector<std::filesystem::path>& files) {
  std::vector<int> numbers;
  numbers.reserve(files.size());
  for (const std::filesystem::path& file : files)
    numbers.push_back(std::stoi(file.filename().native().substr(9, 5)));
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
    if (fnmatch((name.ends_with(".gz") ? plain + ".gz" : plain).c_str(), name.c_str(), 0) == 0)
      files.push_back(folder / name);
  }
  std::ranges::sort(files);
  return files;
}

TableShards::TableShards(const std::filesystem::path& folder)
    : folder_(folder), files_(files_in(folder)) {
  expect_each_shard_once(files_);
  visit_shard_rows(files_, [&](int64_t, const std::vector<double>& numbers) {
    const size_t size = numbers.size();
    if (shortest_ < longest_ && size != shortest_ && size != longest_) {
      fail(ErrorCode::kBadData, "the row has {} values, and earlier ones {} or {}",
           size + kCounters + 1, shortest_ + kCounters + 1, longest_ + kCounters + 1);
    }
    ++row_count_;
    shortest_ = std::min(shortest_, size);
    longest_ = std::max(longest_, size);
    lowest_.resize(longest_, INFINITY);
    highest_.resize(longest_, -INFINITY);
    for (size_t column = 0; column < size; ++column) {
      lowest_[column] = std::min(lowest_[column], numbers[column]);
      highest_[column] = std::max(highest_[column], numbers[column]);
    }
  });
}

// Each size of the first weight's state that the rows allow. The two parts of a row can have
// different optimizers, which is considered only if no single one fits.
std::vector<size_t> TableShards::states_before_rest(int64_t width, bool may_mix) const {
  if (longest_ == 0) return {0};
  const auto could_be = [&](const RowRule& rule, size_t end, size_t size) {
    for (size_t column = end - (rule.ends_in_powers ? 2 : size); column < end; ++column) {
      if (lowest_[column] < 0 || (rule.ends_in_powers && highest_[column] > 1)) return false;
    }
    return true;
  };
  const size_t others = width - 1;
  std::set<size_t> alike;
  std::set<size_t> mixed;
  for (const RowRule& first : kRowRules) {
    const size_t head = 1 + first.state_size(1);
    for (const RowRule& second : kRowRules) {
      const size_t tail = second.state_size(others);
      if (longest_ == head + others + tail && (shortest_ == longest_ || shortest_ == head) &&
          could_be(first, head, head - 1) && could_be(second, longest_, tail))
        (&first == &second ? alike : mixed).insert(head - 1);
    }
  }
  if (alike.empty() && may_mix) alike = mixed;
  return {alike.begin(), alike.end()};
}

// Any row could be all weights. But every state ends in a number that is never negative, which few
// weights manage in many rows.
bool TableShards::suggests(int64_t width) const {
  constexpr int64_t kTellingRows = 6;
  const bool ends_in_state =
      row_count_ >= kTellingRows && highest_.back() > 0 && lowest_.back() >= 0;
  return !states_before_rest(width, false).empty() &&
         !(ends_in_state && std::cmp_equal(longest_, width));
}

void TableShards::expect_one_reading(int64_t width) const {
  if (states_before_rest(width).size() == 1) return;
  fail(ErrorCode::kBadData,
       "the rows in {} fit several of Paddle's optimizers, so their weights cannot be told from "
       "their state",
       quote(folder_.native()));
}

void TableShards::read(DataType dtype, int64_t width,
                       const std::function<void(const SparseRows&)>& take) const {
  const size_t state = states_before_rest(width).at(0);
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
    for (int64_t c = 1; c < width; ++c)
      weights.push_back(numbers.size() == longest_ ? numbers.at(state + c) : 0);
    if (weights.size() >= kWeightsInAPage) flush();
  });
  flush();
}

}  // namespace flotilla::paddle
