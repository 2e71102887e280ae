#include "flotilla/trainer/train_from_dataset.h"

#include <algorithm>

#include "flotilla/ops/passes/merge_lookups.h"
#include "flotilla/runtime/base/environment.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/data/datasets/dataset_state.h"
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

PassRunner::PassRunner(Setup setup, const Program& to_run)
    : setup_(std::move(setup)),
      program_(to_run),
      executor_({.main_program = setup_.repeats_rows ? without_sightings(to_run) : to_run,
                 .scope = setup_.scope,
                 .num_places = setup_.threads,
                 .precision = setup_.precision,
                 .places = setup_.places}) {}

PassRunner& PassRunner::of(Dataset& dataset, const Program& program, bool is_inference,
                           const PassOptions& options) {
  check_options(options);
  Setup setup{program,
              ProgramAccess::revision(program),
              options.scope.value_or(global_scope()),
              options.thread,
              environment("CPU_NUM"),
              options.places,
              options.precision,
              options.repeats_rows};
  std::shared_ptr<PassRunner>& kept =
      is_inference ? dataset.state().inference : dataset.state().training;
  if (!kept || kept->setup_ != setup) {
    kept.reset();
    kept.reset(new PassRunner(std::move(setup), is_inference ? program.clone(true) : program));
  }
  return *kept;
}

PassSummary PassRunner::run(Dataset& dataset, const PassOptions& options) {
  const std::shared_ptr<ParameterService> service = service_of(executor_.scope());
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
                                            ? executor_.run(options.fetch_list, feed, next->feed)
                                            : executor_.run(options.fetch_list, feed);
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
  return PassRunner::of(dataset, program, /*is_inference=*/false, options).run(dataset, options);
}

PassSummary infer_from_dataset(const Program& program, Dataset& dataset,
                               const PassOptions& options) {
  return PassRunner::of(dataset, program, /*is_inference=*/true, options).run(dataset, options);
}

}  // namespace flotilla
