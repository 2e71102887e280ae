#include "flotilla/trainer/parameters/in_process_service.h"

#include "flotilla/trainer/parameters/in_process_checkpoints.h"

namespace flotilla {
namespace {

class InProcessService final : public ParameterService {
 public:
  InProcessService(Partition values, TableScopes tables, std::shared_ptr<const StepCount> steps)
      : values_(std::move(values)), tables_(std::move(tables)), steps_(std::move(steps)) {}

  void read(std::optional<int> /*program*/, std::span<const DenseRead> dense,
            std::span<const RowsRead> lookups) override {
    for (const DenseRead& read : dense) *read.value = values_.scope.get(read.parameter->var.name);
    for (const RowsRead& read : lookups) {
      const auto absent =
          read.absent_is_zero ? SparseTable::Absent::kZero : SparseTable::Absent::kInitialValue;
      table_in(values_.scope, read.table->var.name)
          .read(read.ids->values<int64_t>(), absent, *read.rows);
    }
  }

  void push(const StepResult& result) override {
    if (!result.gradients.empty())
      fail(ErrorCode::kInternal, "a lone process's program must apply its own gradients");
  }

  void read_shards(const PlacedParameter& table, std::span<const int> shards,
                   TableContents contents, const PageConsumer& use) override {
    ScopeValues(values_.scope).read_shards(table.var, shards, contents, use);
  }

  void assign(const PlacedParameter& variable, const Value& value) override {
    if (variable.var.kind == VarKind::kTable) {
      values_.scope.set_rows(variable.var.name, value.rows.ids, value.rows.values);
    } else {
      values_.scope.set(variable.var.name, value.tensor);
    }
  }

  int64_t table_size(const std::string& name) override { return tables_.at(name).table_size(name); }

  // Every value is in the trainer's own scopes.
  void expect_loaded(const std::filesystem::path& /*folder*/) const override {}
  void load(const std::filesystem::path& /*folder*/) override {}

  // With one trainer there is nobody to wait for, or to tell.
  void barrier() override {}
  std::vector<Tensor> all_gather(const Tensor& own) override { return {own}; }
  std::vector<Tensor> all_to_all(std::vector<Tensor> for_each_rank,
                                 bool /*is_repeatable*/) override {
    return for_each_rank;
  }
  std::vector<PassProgress> share_progress(const PassProgress& own) override { return {own}; }
  void stop() override {}
  void abort(const std::string& /*reason*/) override {}

  void sweep(const TableSweep& sweep) override {
    if (checkpoints_) {
      before_collective_();
      checkpoints_->note_shrink();
    }
    sweep_tables(tables_, sweep);
  }

  CheckpointChannel& open_checkpoints(const CheckpointOptions& options,
                                      std::function<void()> before_collective) override {
    before_collective_ = std::move(before_collective);
    checkpoints_ = std::make_unique<InProcessCheckpoints>(options, values_, steps_);
    return *checkpoints_;
  }

 private:
  Partition values_;
  TableScopes tables_;
  std::shared_ptr<const StepCount> steps_;
  std::unique_ptr<InProcessCheckpoints> checkpoints_;
  std::function<void()> before_collective_;
};

}  // namespace

std::unique_ptr<ParameterService> make_in_process_service(Partition values, TableScopes tables,
                                                          std::shared_ptr<const StepCount> steps) {
  return std::make_unique<InProcessService>(std::move(values), std::move(tables), std::move(steps));
}

void sweep_tables(const TableScopes& tables, const TableSweep& sweep) {
  for (const auto& [name, scope] : tables) sweep.apply(name, table_in(scope, name));
}

}  // namespace flotilla
