#pragma once

#include <numeric>

#include "flotilla/pserver/partition/partition_values.h"
#include "flotilla/runtime/base/hash.h"

namespace flotilla::simulation {

inline int64_t mixed(int64_t state, int64_t value) {
  return static_cast<int64_t>((static_cast<uint64_t>(state) * 0x9e3779b97f4a7c15 >> 7) +
                              static_cast<uint64_t>(value) * 0xbf58476d1ce4e5b9);
}

// Values that count how often each batch has been applied, and hash the gradients in their order.
// A Push has its batch in `merged`, and its gradient in `examples`. The answer to a Read has a hash
// of all the values, and the number of batches applied, in `sizes`.
class TalliedValues final : public PartitionValues {
 public:
  explicit TalliedValues(int batches) : tallies_(batches) {}

  const std::vector<int64_t>& tallies() const { return tallies_; }
  int64_t hash() const { return std::accumulate(tallies_.begin(), tallies_.end(), order_, mixed); }

  Message read(const Message& /*request*/) const override {
    Message answer;
    answer.envelope.mutable_values()->add_sizes(hash());
    answer.envelope.mutable_values()->add_sizes(std::reduce(tallies_.begin(), tallies_.end()));
    return answer;
  }

  void apply(std::span<const Message> pushes) override {
    for (const Message& message : pushes) {
      ++tallies_.at(message.envelope.push().merged());
      order_ = mixed(order_, message.envelope.push().examples());
    }
  }

  // As with a table, each part has some of the rows.
  std::optional<Message> copy_part(ParameterStore::CopyCursor& cursor) const override {
    if (cursor.group == kParts) return std::nullopt;
    Message part;
    proto::Values& values = *part.envelope.mutable_values_copy()->mutable_values();
    values.add_page_shards(cursor.group);
    values.set_table_clock(order_);
    for (size_t row = cursor.group++; row < tallies_.size(); row += kParts)
      values.add_sizes(tallies_[row]);
    return part;
  }

  void take_copy(const Message& part) override {
    const proto::Values& values = part.envelope.values_copy().values();
    if (values.page_shards(0) == 0) order_ = values.table_clock();
    for (int at = 0; at < values.sizes_size(); ++at)
      tallies_.at(values.page_shards(0) + at * kParts) = values.sizes(at);
  }

  void clip(const proto::Clip& /*request*/) override {}
  void assign(const Message& /*request*/) override {}
  void sweep(const TableSweep& /*sweep*/) override { order_ = mixed(order_, 1); }
  std::map<std::string, int64_t> table_sizes() const override { return {}; }
  bool awaits_clip() const override { return false; }
  CheckpointStorage* storage() override { return nullptr; }
  proto::TablesSaved save_tables(const proto::SaveTables& /*request*/) const override { return {}; }
  void expect_lease_is_current() const override {}

 private:
  static constexpr int kParts = 3;

  std::vector<int64_t> tallies_;
  int64_t order_ = 0;
};

}  // namespace flotilla::simulation
