#include "flotilla/trainer/data/schema/drift.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

// Fewer values than these say too little. A value counts once however often it is repeated, as one
// user's are when many items are ranked for that user.
constexpr int64_t kLeastTrainedValues = 20;
constexpr int64_t kLeastSeenValues = 5;

double share_of(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

double to_one_digit(double number) {
  const double unit = std::pow(10, std::floor(std::log10(number)));
  return std::round(number / unit) * unit;
}

// The sizes of a column's numbers other than 0.
class SizeHistogram {
 public:
  explicit SizeHistogram(const ColumnProfile& profile)
      : first_(profile.first_size_bin()), counts_(profile.size_histogram()) {}

  int64_t total() const { return std::accumulate(counts_.begin(), counts_.end(), int64_t{0}); }

  // Returns the bin at this quantile. With 0 and 1, those are the first bin and the last.
  int bin_at(double quantile) const {
    const double wanted = quantile * static_cast<double>(total());
    double below = 0;
    int bin = 0;
    while (bin + 1 < counts_.size() && (below += static_cast<double>(counts_[bin])) < wanted) ++bin;
    return first_ + bin;
  }

  // Counts the numbers above `bin`, or else those below it.
  int64_t count_beyond(int bin, bool is_above) const {
    int64_t count = 0;
    for (int i = 0; i < counts_.size(); ++i) {
      if (is_above ? first_ + i > bin : first_ + i < bin) count += counts_[i];
    }
    return count;
  }

  // Returns the share of the numbers that would have to change bins to match the other's.
  double distance_to(const SizeHistogram& other) const {
    const int64_t own_total = total();
    const int64_t other_total = other.total();
    double shared = 0;
    for (int i = 0; i < counts_.size(); ++i) {
      const int j = first_ + i - other.first_;
      if (j < 0 || j >= other.counts_.size()) continue;
      shared += std::min(share_of(counts_[i], own_total), share_of(other.counts_[j], other_total));
    }
    return 1 - shared;
  }

 private:
  int first_;
  const google::protobuf::RepeatedField<int64_t>& counts_;
};

// A selection of training's kind of rows, such as the dearest items, can move the median a long
// way. Other units also take numbers to where training had few or none.
std::string other_units(const ColumnProfile& trained_profile, const ColumnProfile& seen_profile) {
  constexpr int kLeastShiftInBins = 9;  // It is a factor of 23.
  constexpr double kTail = 0.001;
  const SizeHistogram trained(trained_profile);
  const SizeHistogram seen(seen_profile);
  if (trained.total() < kLeastTrainedValues || seen_profile.sample_size() < kLeastSeenValues)
    return "";
  const int shift = seen.bin_at(0.5) - trained.bin_at(0.5);
  if (std::abs(shift) < kLeastShiftInBins) return "";
  const bool is_up = shift > 0;
  const int64_t in_tail = seen.count_beyond(trained.bin_at(is_up ? 1 - kTail : kTail), is_up);
  const int64_t outside = seen.count_beyond(trained.bin_at(is_up ? 1 : 0), is_up);
  const double outside_by_chance = share_of(seen.total(), trained.total());
  if (share_of(in_tail, seen.total()) < 0.2 &&
      static_cast<double>(outside) < 3 + 20 * outside_by_chance)
    return "";
  return fmt::format("has numbers about {:.0f} times {} than in training, as if in other units",
                     to_one_digit(std::exp2(std::abs(shift) / 2.0)), is_up ? "larger" : "smaller");
}

// Counts how the sampled values of some rows relate to those of training. It leaves out a value
// that training's sample would not hold even if training had seen it.
struct Overlap {
  Overlap(const ColumnProfile& trained, const ColumnProfile& seen) {
    const auto& sample = trained.sample();
    for (const uint64_t value : seen.sample()) {
      if (sample.empty()) break;
      if (trained.has_more_values() &&
          without_zeros_and_case(value) >= without_zeros_and_case(*sample.rbegin()))
        break;
      ++compared;
      const auto has = [&](uint64_t (*part)(uint64_t)) {
        return std::ranges::binary_search(sample, part(value), {}, part);
      };
      if (std::ranges::binary_search(sample, value)) {
        ++known;
      } else if (has(without_case)) {
        ++in_other_case;
      } else if (has(without_zeros_and_case)) {
        ++with_other_zeros;
      }
    }
  }

  int64_t compared = 0;
  int64_t known = 0;
  int64_t in_other_case = 0;
  int64_t with_other_zeros = 0;
};

// Among many ids, two small samples seldom meet. But the ids' shapes still show these two mistakes.
bool has_other_padding(const ColumnProfile& trained, const ColumnProfile& seen) {
  const auto is_padded = [](const ColumnProfile& profile) {
    return profile.shortest() == profile.longest() &&
           profile.with_leading_zero() * 20 >= profile.items();
  };
  const auto is_bare = [](const ColumnProfile& profile, const ColumnProfile& padded) {
    return profile.with_leading_zero() == 0 && profile.shortest() < padded.longest() &&
           profile.longest() <= padded.longest() && profile.numerals() == profile.items();
  };
  return (is_padded(trained) && is_bare(seen, trained)) ||
         (is_padded(seen) && is_bare(trained, seen));
}

bool has_other_case(const ColumnProfile& trained, const ColumnProfile& seen) {
  const auto is_small = [](const ColumnProfile& profile) {
    return profile.with_capitals() == 0 && profile.with_small_letters() * 2 > profile.items();
  };
  const auto has_capitals = [](const ColumnProfile& profile) {
    return profile.with_capitals() * 2 > profile.items();
  };
  return (is_small(trained) && has_capitals(seen)) || (has_capitals(trained) && is_small(seen));
}

std::string other_spelling(const ColumnProfile& trained, const ColumnProfile& seen) {
  const Overlap overlap(trained, seen);
  const bool are_many = trained.has_more_values() && seen.sample_size() >= kLeastTrainedValues;
  // Codes such as postcodes have leading zeros in only a part of their range.
  if ((overlap.with_other_zeros >= 2 && overlap.with_other_zeros * 20 >= overlap.known) ||
      (are_many && has_other_padding(trained, seen)))
    return "has training's values with other leading zeros, as when ids have lost their zeros";
  if ((overlap.in_other_case != 0 && overlap.in_other_case * 2 >= overlap.known) ||
      (are_many && has_other_case(trained, seen)))
    return "has training's values in another letter case";
  return "";
}

// Training knows both sides of a flag, whereas a longer set of words may have gaps. The months are
// replaced as time passes.
bool is_flag(const ColumnProfile& trained) {
  const auto is_month = [&](std::string_view name) {
    return has_value(trained, name) == true || has_value(trained, name.substr(0, 3)) == true;
  };
  // Any two months in a row have one of these.
  const auto months = {"February", "April", "June", "August", "October", "December"};
  return trained.sample_size() == 2 && trained.with_digits() == 0 &&
         std::ranges::none_of(months, is_month);
}

std::string other_kind(const ColumnProfile& trained, const ColumnProfile& seen) {
  constexpr int kManyValues = 10;
  const Overlap overlap(trained, seen);
  if (seen.items() < kLeastTrainedValues ||
      seen.sample_size() < std::clamp(trained.sample_size(), 2, kManyValues))
    return "";
  const auto rise = [&](int64_t (ColumnProfile::*count)() const) {
    return share_of((seen.*count)(), seen.items()) - share_of((trained.*count)(), trained.items());
  };
  if (rise(&ColumnProfile::with_separators) > 0.5 && seen.sample_size() >= kManyValues &&
      overlap.known * 2 <= overlap.compared)
    return "has lists, or other separators in its lists than in training";
  if (overlap.known != 0) return "";
  if (rise(&ColumnProfile::numerals) > 0.95) return "has numbers where training had other text";
  // The versions 1.9 and 1.10 are numbers, and 1.10.1 is not.
  if (rise(&ColumnProfile::numerals) < -0.95 && trained.fractions() == 0)
    return "has other text where training had numbers";
  if (is_flag(trained) && seen.sample_size() == 2) return "has none of the words that training had";
  return "";
}

// Columns of numbers that have changed places each fit another's sizes, and not their own.
void find_moved_numbers(const Schema& schema, std::span<const ColumnProfile> seen,
                        const std::vector<int>& columns, std::map<int, std::string>& faults) {
  constexpr size_t kMostCompared = 200;
  const auto distance = [&](int column, int source) {
    return SizeHistogram(seen[column]).distance_to(SizeHistogram(schema.columns(source).profile()));
  };
  std::vector<int> strangers;
  for (const int column : columns) {
    if (distance(column, column) > 0.6 && strangers.size() < kMostCompared)
      strangers.push_back(column);
  }
  std::map<int, std::string> moved;
  for (const int column : strangers) {
    for (const int source : strangers) {
      if (distance(column, source) >= 0.2) continue;
      moved[column] = fmt::format("has the numbers of {}, as if the columns were shifted",
                                  quote(schema.columns(source).name()));
    }
  }
  // One column may grow into another's range by chance.
  if (moved.size() < 2) return;
  for (auto& [column, fault] : moved) faults[column] = std::move(fault);
}

// Columns that have changed places each lack their own values, and one has another's.
void find_moved_columns(const Schema& schema, std::span<const ColumnProfile> seen,
                        const std::vector<int>& columns, std::map<int, std::string>& faults) {
  constexpr size_t kMostCompared = 200;
  std::vector<int> strangers;
  for (const int column : columns) {
    const Overlap own(schema.columns(column).profile(), seen[column]);
    if (own.known * 10 <= own.compared && strangers.size() < kMostCompared)
      strangers.push_back(column);
  }
  for (const int column : strangers) {
    for (const int source : strangers) {
      const Overlap overlap(schema.columns(source).profile(), seen[column]);
      // Small numbers coincide too easily, as a new day's does with an hour.
      const int64_t least = seen[column].numerals() == 0 ? 2 : 10;
      if (overlap.known < least || overlap.known * 2 < overlap.compared) continue;
      faults[column] = fmt::format("has the values of {}, as if the columns were shifted",
                                   quote(schema.columns(source).name()));
    }
  }
}

// A smaller batch may be of one visitor who is not logged in.
bool has_gone_missing(const ColumnProfile& trained, const ColumnProfile& seen) {
  constexpr int64_t kLeastRows = 200;
  return seen.present() == 0 && seen.rows() >= kLeastRows && trained.present() == trained.rows();
}

}  // namespace

DriftCheck::DriftCheck(const Schema& trained, const std::vector<std::string>& allowed,
                       bool is_piped)
    : trained_(trained), is_piped_(is_piped) {
  for (const Column& column : trained.columns()) {
    is_checked_.push_back(column.role() > Column::LABEL && !column.is_retired() &&
                          column.profile().present() >= kLeastTrainedValues);
  }
  for (const std::string& pattern : allowed) {
    const std::vector<int> found = columns_matching(trained, pattern);
    if (found.empty()) {
      fail(ErrorCode::kConfiguration, "--allow-drift names {}, but the columns are {}",
           quote(pattern), column_list(trained));
    }
    for (const int column : found) is_checked_[column] = false;
  }
}

void DriftCheck::check(std::span<const ColumnProfile> seen, std::string_view source) const {
  std::map<int, std::string> faults;
  std::vector<int> categories;
  std::vector<int> numbers;
  for (int c = 0; c < trained_.columns_size(); ++c) {
    if (!is_checked_[c]) continue;
    const ColumnProfile& trained = trained_.columns(c).profile();
    std::string fault;
    if (checks_numbers_) {
      fault = other_units(trained, seen[c]);
      if (seen[c].has_lowest() && seen[c].sample_size() >= kLeastSeenValues) numbers.push_back(c);
    }
    if (checks_empty_columns_ && has_gone_missing(trained, seen[c]))
      fault = "is empty in every row, although training always had a value";
    if (holds_categories(trained_.columns(c)) && seen[c].items() >= kLeastSeenValues) {
      categories.push_back(c);
      fault = other_spelling(trained, seen[c]);
      if (fault.empty()) fault = other_kind(trained, seen[c]);
    }
    if (!fault.empty()) faults[c] = fault;
  }
  find_moved_columns(trained_, seen, categories, faults);
  find_moved_numbers(trained_, seen, numbers, faults);
  if (faults.empty()) return;

  constexpr size_t kMostNamed = 10;
  std::vector<std::string> parts;
  for (const auto& [column, fault] : faults) {
    if (parts.size() < kMostNamed)
      parts.push_back(quote(trained_.columns(column).name()) + " " + fault);
  }
  if (faults.size() > kMostNamed)
    parts.push_back(fmt::format("{} more columns differ", faults.size() - kMostNamed));
  if (trained_.was_piped() && !is_piped_)
    parts.emplace_back("training used a --pipe-command, which these rows may need too");
  fail(ErrorCode::kBadData,
       "{} is not like the training data: {}. To use it as it is, name the columns in "
       "--allow-drift",
       source, join(parts, "; "));
}

}  // namespace flotilla
