#include "flotilla/trainer/data/rows/derived_ids.h"

#include <array>
#include <bit>
#include <cmath>

#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/random.h"

namespace flotilla {
namespace {

// How many binary digits after the first each size of bucket tells apart.
constexpr std::array kBucketDigits = {0, 2, 5};

int64_t bucket_of(double number, int digits, uint64_t seed) {
  constexpr int kFractionBits = 52;
  // Adding 0.0 turns -0.0 into 0.0.
  const uint64_t leading = std::isnan(number)
                               ? UINT64_MAX
                               : std::bit_cast<uint64_t>(number + 0.0) >> (kFractionBits - digits);
  return static_cast<int64_t>(Random(seed + digits).bits(leading));
}

}  // namespace

DerivedIds::DerivedIds(const Schema& schema) {
  std::vector<std::optional<size_t>> first_numbers;
  for (const Column& column : schema.columns()) {
    first_numbers.emplace_back();
    if (column.role() != Column::NUMBERS) continue;
    first_numbers.back() = number_seeds_.size();
    for (int i = 0; i < column.width(); ++i)
      number_seeds_.push_back(hash_text(column_key(column.name()), i));
  }
  for (const Schema::Cross& stored : schema.crosses()) {
    Cross& cross = crosses_.emplace_back(cross_name(schema, stored), std::vector<CrossedColumn>());
    for (const int column : stored.columns())
      cross.columns.push_back({column, first_numbers.at(column)});
  }
}

void DerivedIds::append_buckets(const Row& row, std::vector<int64_t>& ids) const {
  for (size_t i = 0; i < number_seeds_.size(); ++i) {
    for (const int digits : kBucketDigits) {
      ids.push_back(bucket_of(row.numbers[i], digits, number_seeds_[i]));
      // Zero and a missing value are alone in their buckets, so one size is enough.
      if (row.numbers[i] == 0 || std::isnan(row.numbers[i])) break;
    }
  }
}

void DerivedIds::append_cross(int cross, const Row& row, std::vector<int64_t>& ids) {
  constexpr size_t kMostIds = 100'000;
  const auto& [name, columns] = crosses_[cross];
  combinations_.assign(1, static_cast<int64_t>(hash_text(column_key(name))));
  for (const auto& [column, number] : columns) {
    values_.clear();
    if (number)
      values_.push_back(bucket_of(row.numbers[*number], kBucketDigits[0], number_seeds_[*number]));
    for (const Row::Feature& feature : row.features) {
      if (feature.column == column) values_.push_back(feature.id);
    }
    if (combinations_.size() * values_.size() > kMostIds) {
      fail(ErrorCode::kBadData, "the cross {} gives a row more ids than the limit of {}",
           quote(name), kMostIds);
    }
    longer_combinations_.clear();
    for (const int64_t earlier : combinations_) {
      for (const int64_t value : values_)
        longer_combinations_.push_back(static_cast<int64_t>(Random(earlier).bits(value)));
    }
    std::swap(combinations_, longer_combinations_);
  }
  ids.insert(ids.end(), combinations_.begin(), combinations_.end());
}

}  // namespace flotilla
