#include "flotilla/trainer/train_from_dataset.h"

#include <algorithm>

#include "flotilla/ops/passes/merge_lookups.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/loop/pass_runner.h"
#include "flotilla/trainer/parameters/scope_binding.h"

namespace flotilla {
namespace {

void check_options(const PassOptions& options) {
  if (!options.fetch_info.empty() && options.fetch_info.size() != options.fetch_list.size()) {
    fail_argument("fetch_info has {} names for {} fetches", options.fetch_info.size(),
                  options.fetch_list.size());
  }
  if (options.print_period < 1)
    fail_argument("print_period is {}; it must be at least 1", options.print_period);
}

void log_fetches(int64_t batches, const std::vector<std::string>& names,
                 const std::vector<Tensor>& fetched) {
  std::vector<std::string> parts;
  parts.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    parts.push_back(fmt::format(
        "{} {}", printable(names[i]),
        fetched[i].size() == 1 ? fmt::format("{:.6g}", fetched[i].item()) : describe(fetched[i])));
  }
  log(LogLevel::kInfo, "batch {}: {}", batches, join(parts));
}

bool is_sum_over_examples(const Variable& variable) {
  return op_registry()
             .analyse_batch_dependence(global_block_of(variable.program()))
             .at(variable.name()) == BatchDependence::kSum;
}

}  // namespace

PassSummary PassRunner::run(Dataset& dataset, const PassOptions& options) {
  check_options(options);
  if (std::exchange(repeats_rows_, options.repeats_rows) != options.repeats_rows) executor_.reset();
  if (!executor_) {
    executor_ = ParallelExecutor(
        {.main_program = options.repeats_rows ? without_sightings(program_) : program_,
         .scope = options.scope.value_or(global_scope()),
         .num_places = options.thread,
         .precision = options.precision,
         .places = options.places});
  }
  ParallelExecutor& executor = *executor_;
  const std::shared_ptr<ParameterService> service = service_of(executor.scope());
  const Block block = program_.global_block();
  const auto is_unused = [&](const Feed::value_type& input) { return !block.has_var(input.first); };
  std::optional<bool> has_unused;
  PassProgress own{dataset.position().rows, options.loss_sum};
  int64_t batches = 0;
  const bool is_loss_a_sum =
      !options.fetch_list.empty() && is_sum_over_examples(options.fetch_list.front());

  PassSummary summary = dataset.for_each_batch([&](const Batch& batch) {
    if (!has_unused) has_unused = std::ranges::any_of(batch.feed, is_unused);
    std::optional<Batch> changed;
    if (options.complete_batch || *has_unused) changed = batch;
    if (options.complete_batch) options.complete_batch(*changed);
    if (*has_unused) std::erase_if(changed->feed, is_unused);
    const Feed& feed = changed ? changed->feed : batch.feed;
    const Batch* next = dataset.next_batch();
    const std::vector<Tensor> fetched = next != nullptr
                                            ? executor.run(options.fetch_list, feed, next->feed)
                                            : executor.run(options.fetch_list, feed);
    own.rows += batch.rows;
    if (!fetched.empty() && fetched.front().size() == 1)
      own.loss_sum += fetched.front().item() * static_cast<double>(is_loss_a_sum ? 1 : batch.rows);
    if (++batches % options.print_period == 0 && !options.fetch_info.empty())
      log_fetches(batches, options.fetch_info, fetched);
    const std::vector<PassProgress> progress = service->share_progress(own);
    if (options.fetch_handler) options.fetch_handler({batch, fetched, progress});
  });
  if (options.barrier) service->barrier();
  return summary;
}

PassSummary train_from_dataset(const Program& program, Dataset& dataset,
                               const PassOptions& options) {
  return PassRunner(program).run(dataset, options);
}

PassSummary infer_from_dataset(const Program& program, Dataset& dataset,
                               const PassOptions& options) {
  return train_from_dataset(program.clone(true), dataset, options);
}

}  // namespace flotilla
