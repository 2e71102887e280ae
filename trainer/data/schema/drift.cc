#include "flotilla/trainer/data/schema/drift.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

// Fewer values than these say too little.
constexpr int64_t kLeastTrainedValues = 20;
constexpr int64_t kLeastSeenValues = 5;

double share_of(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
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
  if (trained.total() < kLeastTrainedValues || seen.total() < kLeastSeenValues) return "";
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
                     std::exp2(std::abs(shift) / 2.0), is_up ? "larger" : "smaller");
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

std::string other_spelling(const ColumnProfile& trained, const ColumnProfile& seen) {
  const Overlap overlap(trained, seen);
  // Codes such as postcodes have leading zeros in only a part of their range.
  if (overlap.with_other_zeros >= 2 && overlap.with_other_zeros * 20 >= overlap.known)
    return "has training's values with other leading zeros, as when ids have lost their zeros";
  if (overlap.in_other_case != 0 && overlap.in_other_case * 2 >= overlap.known)
    return "has training's values in another letter case";
  return "";
}

std::string other_kind(const ColumnProfile& trained, const ColumnProfile& seen) {
  const Overlap overlap(trained, seen);
  if (seen.items() < kLeastTrainedValues) return "";
  const auto rise = [&](int64_t (ColumnProfile::*count)() const) {
    return share_of((seen.*count)(), seen.items()) - share_of((trained.*count)(), trained.items());
  };
  if (rise(&ColumnProfile::with_separators) > 0.5 && overlap.known * 2 <= overlap.compared)
    return "has lists, or other separators in its lists than in training";
  if (overlap.known != 0) return "";
  if (rise(&ColumnProfile::numerals) > 0.95) return "has numbers where training had other text";
  if (rise(&ColumnProfile::numerals) < -0.95) return "has other text where training had numbers";
  // Dates and ids are replaced as time passes, but a small set of words is not.
  const bool had_few_words = !trained.has_more_values() && trained.with_digits() == 0 &&
                             trained.sample_size() >= 2 &&
                             trained.items() >= kLeastTrainedValues * trained.sample_size();
  if (had_few_words && 4 * seen.sample_size() >= 3 * trained.sample_size())
    return "has none of the words that training had";
  return "";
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

bool has_gone_missing(const ColumnProfile& trained, const ColumnProfile& seen) {
  return seen.present() == 0 && seen.rows() >= kLeastTrainedValues &&
         share_of(trained.present(), trained.rows()) >= 0.95;
}

}  // namespace

DriftCheck::DriftCheck(const Schema& trained, const std::vector<std::string>& allowed,
                       bool is_piped)
    : trained_(trained), is_piped_(is_piped) {
  for (const Column& column : trained.columns()) {
    is_checked_.push_back(column.role() > Column::LABEL &&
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

void DriftCheck::check_part(std::span<const ColumnProfile> seen, std::string_view source) const {
  check(seen, source, false);
}

void DriftCheck::check_whole(std::span<const ColumnProfile> seen, std::string_view source) const {
  check(seen, source, true);
}

void DriftCheck::check(std::span<const ColumnProfile> seen, std::string_view source,
                       bool is_whole) const {
  std::map<int, std::string> faults;
  std::vector<int> categories;
  for (int c = 0; c < trained_.columns_size(); ++c) {
    if (!is_checked_[c]) continue;
    const ColumnProfile& trained = trained_.columns(c).profile();
    std::string fault = other_units(trained, seen[c]);
    if (is_whole && has_gone_missing(trained, seen[c]))
      fault = "is empty in every row, although training nearly always had a value";
    if (holds_categories(trained_.columns(c)) && seen[c].items() >= kLeastSeenValues) {
      categories.push_back(c);
      fault = other_spelling(trained, seen[c]);
      if (fault.empty()) fault = other_kind(trained, seen[c]);
    }
    if (!fault.empty()) faults[c] = fault;
  }
  find_moved_columns(trained_, seen, categories, faults);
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
       "{} is not like the training data: {}. To score it as it is, name the columns in "
       "--allow-drift",
       source, join(parts, "; "));
}

}  // namespace flotilla
