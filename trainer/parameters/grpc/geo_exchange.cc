// Trains local copies for a round of `geo_steps` steps, and then pushes start - end for each. The
// servers take 1/N of that away. Dense parameters are read when a round begins, and a row when the
// round first touches it, so only touched rows ever travel.
#include <algorithm>
#include <map>

#include "flotilla/runtime/cpu/value_adder.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/parameters/grpc/step_exchange.h"

namespace flotilla {
namespace {

// A parameter as the round first saw it.
struct RoundStart {
  Tensor dense;
  IdIndex seen;
  std::vector<int64_t> ids;
  std::vector<int64_t> counts;  // Each id's sightings in the round.
  std::vector<std::byte> rows;
};

class GeoExchange : public StepExchange {
 public:
  GeoExchange(Communicator& servers, int64_t geo_steps, Partition local_copies)
      : StepExchange(servers), geo_steps_(geo_steps), local_copies_(std::move(local_copies)) {}

  void read(std::span<const DenseRead> dense, std::span<const RowsRead> lookups) override {
    if (steps_ != 0) dense = {};
    std::vector<SparseRows> fresh(lookups.size());
    std::vector<RowsRead> fetches;
    for (size_t i = 0; i < lookups.size(); ++i) {
      fresh[i].ids = first_touched(*lookups[i].ids, starts_[lookups[i].table->var.name]);
      if (fresh[i].ids.size() != 0)
        fetches.push_back({lookups[i].table, &fresh[i].ids, &fresh[i].values, false});
    }
    if (!dense.empty() || !fetches.empty()) servers().read(dense, fetches);

    for (const DenseRead& read : dense) starts_[read.parameter->var.name].dense = *read.value;
    for (size_t i = 0; i < lookups.size(); ++i) {
      const std::string& name = lookups[i].table->var.name;
      SparseTable& table = table_in(local_copies_.scope, name);
      table.defer_eviction();
      if (fresh[i].ids.size() != 0) {
        table.assign({.rows = fresh[i]});
        const std::span<const std::byte> bytes = bytes_of(fresh[i].values);
        starts_[name].rows.insert(starts_[name].rows.end(), bytes.begin(), bytes.end());
      }
      table.read(lookups[i].ids->values<int64_t>(), SparseTable::Absent::kZero, *lookups[i].rows);
    }
  }

  // Most of a step's rows are in the trainer's own copy.
  void read_ahead(std::span<const DenseRead> /*dense*/,
                  std::span<const RowsRead> /*lookups*/) override {}

  void finish_step(const StepResult& result) override {
    if (steps_ == 0) round_ = {result.program, result.gradients, 0};
    round_.examples += result.examples;
    round_.local_steps = steps_;
    for (const Gradient& gradient : result.gradients) {
      if (gradient.parameter->var.kind == VarKind::kTable) count_sightings(gradient);
    }
    if (++steps_ == geo_steps_) flush();
  }

  bool is_between_pushes() const override { return steps_ == 0; }

  void flush() override {
    if (std::exchange(steps_, 0) != 0) {
      std::vector<Value> changes(round_.gradients.size());
      for (size_t i = 0; i < changes.size(); ++i) {
        Gradient& gradient = round_.gradients[i];
        changes[i] = start_minus_end(gradient.parameter->var);
        gradient.value = &changes[i];
      }
      servers().push(round_);
    }
    starts_.clear();
  }

 private:
  // Returns those of the ids that the round has not seen before, and notes them in `start`.
  static Tensor first_touched(const Tensor& ids, RoundStart& start) {
    std::vector<int64_t> fresh;
    for (const int64_t id : ids.values<int64_t>()) {
      if (start.seen.insert(id) != start.ids.size()) continue;
      start.ids.push_back(id);
      start.counts.push_back(0);
      fresh.push_back(id);
    }
    return Tensor::from({std::ssize(fresh)}, fresh);
  }

  void count_sightings(const Gradient& gradient) {
    RoundStart& start = starts_[gradient.parameter->var.name];
    const int64_t* count = data<int64_t>(gradient.value->rows.counts);
    for (const int64_t id : gradient.value->rows.ids.values<int64_t>())
      start.counts.at(start.seen.find(id)) += *count++;
  }

  Value start_minus_end(const VarDesc& var) {
    const Scope& scope = local_copies_.scope;
    const RoundStart& start = starts_[var.name];
    Value before;
    Value after;
    if (var.kind == VarKind::kTable) {
      table_in(scope, var.name).read(start.ids, SparseTable::Absent::kZero, after.tensor);
      std::ranges::copy(start.rows,
                        overwrite_bytes(before.tensor, var.dtype, after.tensor.shape()).begin());
    } else {
      before.tensor = start.dense;
      after.tensor = scope.get(var.name);
    }
    Value change;
    adder_.add({{{&before, 1}, {&after, -1}}}, change);
    if (var.kind == VarKind::kTable) {
      change.rows = {Tensor::from({std::ssize(start.ids)}, start.ids),
                     std::exchange(change.tensor, {}),
                     Tensor::from({std::ssize(start.counts)}, start.counts)};
      table_in(scope, var.name).evict();
    }
    return change;
  }

  int64_t geo_steps_;
  Partition local_copies_;
  int64_t steps_ = 0;  // The steps of this round.
  StepResult round_;
  std::map<std::string, RoundStart> starts_;
  ValueAdder adder_;
};

}  // namespace

std::unique_ptr<StepExchange> make_geo_exchange(Communicator& servers, int64_t geo_steps,
                                                Partition local_copies) {
  return std::make_unique<GeoExchange>(servers, geo_steps, std::move(local_copies));
}

}  // namespace flotilla
