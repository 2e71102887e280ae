// A packed row is its weight, its labels, its numbers, and then runs of features that share a
// column and a value. A run starts with a head word, which holds the run's length, its column, and
// whether a value follows. Then comes the value, unless it is 1, and then the ids.
#include "flotilla/trainer/data/rows/row_store.h"

#include <algorithm>
#include <bit>

namespace flotilla {
namespace {

constexpr size_t kBlockWords = 1 << 17;
constexpr int kLengthShift = 32;
constexpr int64_t kHasValue = int64_t{1} << 31;

std::span<const int64_t> take_words(std::span<const int64_t>& words, uint64_t count) {
  if (count > words.size()) fail(ErrorCode::kBadData, "a trainer sent rows of another schema");
  return std::exchange(words, words.subspan(count)).first(count);
}

}  // namespace

RowStore::RowStore(const ReadingPlan& plan) {
  for (const Column& column : plan.schema.columns())
    number_count_ += column.role() == Column::NUMBERS ? column.width() : 0;
  if (plan.labelled)
    later_label_count_ = std::max<size_t>(label_columns(plan.schema).size(), 1) - 1;
}

void RowStore::add(int64_t number, const Row& row) {
  scratch_ = {std::bit_cast<int64_t>(row.weight), std::bit_cast<int64_t>(row.label)};
  for (const double label : row.later_labels) scratch_.push_back(std::bit_cast<int64_t>(label));
  for (const double value : row.numbers) scratch_.push_back(std::bit_cast<int64_t>(value));
  const Row::Feature* run = nullptr;
  size_t head = 0;
  for (const Row::Feature& feature : row.features) {
    if (run == nullptr || run->column != feature.column || run->value != feature.value) {
      run = &feature;
      head = scratch_.size();
      scratch_.push_back(feature.column | (feature.value != 1 ? kHasValue : 0));
      if (feature.value != 1) scratch_.push_back(std::bit_cast<int64_t>(feature.value));
    }
    scratch_[head] += int64_t{1} << kLengthShift;
    scratch_.push_back(feature.id);
  }
  add(number, scratch_);
}

void RowStore::unpack(const Entry& entry, Row& row) const {
  std::span<const int64_t> words = entry.words;
  row.weight = std::bit_cast<double>(take_words(words, 1).front());
  row.label = std::bit_cast<double>(take_words(words, 1).front());
  row.later_labels.clear();
  for (const int64_t word : take_words(words, later_label_count_))
    row.later_labels.push_back(std::bit_cast<double>(word));
  row.numbers.clear();
  for (const int64_t word : take_words(words, number_count_))
    row.numbers.push_back(std::bit_cast<double>(word));
  row.features.clear();
  while (!words.empty()) {
    const int64_t head = take_words(words, 1).front();
    const double value =
        (head & kHasValue) != 0 ? std::bit_cast<double>(take_words(words, 1).front()) : 1;
    for (const int64_t id : take_words(words, head >> kLengthShift))
      row.features.push_back({head & (kHasValue - 1), id, value});
  }
}

void RowStore::append_to(std::vector<int64_t>& message, const Entry& entry) {
  message.insert(message.end(), {entry.number, std::ssize(entry.words)});
  message.insert(message.end(), entry.words.begin(), entry.words.end());
}

void RowStore::add_all(std::span<const int64_t> message) {
  while (!message.empty()) {
    const std::span<const int64_t> head = take_words(message, 2);
    add(head[0], take_words(message, head[1]));
  }
}

void RowStore::add(int64_t number, std::span<const int64_t> words) {
  if (blocks_.empty() || blocks_.back().size() + words.size() > blocks_.back().capacity())
    blocks_.emplace_back().reserve(std::max(kBlockWords, words.size()));
  std::vector<int64_t>& block = blocks_.back();
  block.insert(block.end(), words.begin(), words.end());
  entries_.push_back({number, std::span(block).last(words.size())});
}

}  // namespace flotilla
