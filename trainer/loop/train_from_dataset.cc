#include "flotilla/trainer/train_from_dataset.h"

#include <algorithm>

#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/parallel_executor.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/parameters/session.h"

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

// Tells the other trainers of this one's progress, and returns what is known of all.
std::vector<PassProgress> share_progress(const PassProgress& own, Communicator* servers) {
  std::vector<PassProgress> all = {own};
  if (servers == nullptr) return all;
  servers->set_progress(own.rows, own.loss_sum);
  const std::vector<proto::Progress>& heard = servers->progress_by_rank();
  for (size_t rank = 1; rank < heard.size(); ++rank)
    all.push_back({heard[rank].rows(), heard[rank].loss_sum()});
  return all;
}

}  // namespace

PassSummary train_from_dataset(const Program& program, Dataset& dataset,
                               const PassOptions& options) {
  check_options(options);
  ParallelExecutor executor({.main_program = program,
                             .scope = options.scope,
                             .num_places = options.thread,
                             .precision = options.precision,
                             .places = options.places});
  const std::shared_ptr<RemoteScope> remote = RemoteScope::of(executor.scope());
  const Block block = program.global_block();
  const auto is_unused = [&](const Feed::value_type& input) { return !block.has_var(input.first); };
  std::optional<bool> has_unused;
  PassProgress own{dataset.position().rows, options.loss_sum};
  int64_t batches = 0;

  PassSummary summary = dataset.for_each_batch([&](const Batch& batch) {
    if (!has_unused) has_unused = std::ranges::any_of(batch.feed, is_unused);
    Feed used;
    if (*has_unused) std::erase_if(used = batch.feed, is_unused);
    const std::vector<Tensor> fetched =
        executor.run(options.fetch_list, *has_unused ? used : batch.feed);
    own.rows += batch.rows;
    if (!fetched.empty() && fetched.front().size() == 1)
      own.loss_sum += fetched.front().item() * static_cast<double>(batch.rows);
    if (++batches % options.print_period == 0 && !options.fetch_info.empty())
      log_fetches(batches, options.fetch_info, fetched);
    const std::vector<PassProgress> progress =
        share_progress(own, remote ? &remote->session->servers() : nullptr);
    if (options.fetch_handler) options.fetch_handler({batch, fetched, progress});
  });
  if (remote && options.barrier) remote->session->flushed().barrier();
  return summary;
}

PassSummary infer_from_dataset(const Program& program, Dataset& dataset,
                               const PassOptions& options) {
  return train_from_dataset(program.clone(true), dataset, options);
}

}  // namespace flotilla
