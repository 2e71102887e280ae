#include <algorithm>
#include <numeric>

#include "flotilla/runtime/base/random.h"
#include "flotilla/trainer/data/datasets/dataset_state.h"
#include "flotilla/trainer/data/files/gather_counts.h"
#include "flotilla/trainer/data/rows/row_store.h"

namespace flotilla {
namespace {

// How many words each trainer sends in one round of a global shuffle. Server 0 holds all trainers'
// words of a round at once.
constexpr size_t kRoundWords = 1 << 19;

}  // namespace

struct InMemoryDataset::Memory {
  RowStore rows;
  PassSummary loading = {};           // The bad rows and the labels that were met while loading.
  bool is_numbered_globally = false;  // At first each trainer numbers its own rows from 0.
};

class InMemoryDataset::MemoryRows : public Rows {
 public:
  explicit MemoryRows(Memory& memory) : memory_(memory) {}

  bool next(Row& row) override {
    if (next_ == memory_.rows.entries().size()) return false;
    memory_.rows.unpack(memory_.rows.entries()[next_++], row);
    return true;
  }
  PassSummary summary() const override { return memory_.loading; }

 private:
  Memory& memory_;
  size_t next_ = 0;
};

InMemoryDataset::InMemoryDataset(const DataSchema& schema, const DatasetOptions& options)
    : Dataset(schema, options, nullptr) {}

InMemoryDataset::InMemoryDataset(const DataSchema& schema, const DatasetOptions& options,
                                 TrainerGroup& trainers)
    : Dataset(schema, options, &trainers) {
  state().receive_piped_share(/*is_striped=*/false, trainers);
}

InMemoryDataset::~InMemoryDataset() = default;

void InMemoryDataset::load_into_memory() {
  release_memory();
  auto memory = std::make_unique<Memory>(Memory{RowStore(state().plan)});
  const std::unique_ptr<Rows> rows = state().read_files(state().share, 0);
  for (Row row; rows->next(row);) memory->rows.add(std::ssize(memory->rows.entries()), row);
  memory->loading = rows->summary();
  memory_ = std::move(memory);
}

void InMemoryDataset::release_memory() { memory_.reset(); }

void InMemoryDataset::local_shuffle() {
  const Random order = state().random_for_epoch();
  std::ranges::sort(loaded("local_shuffle").rows.entries(), {},
                    [&](const RowStore::Entry& entry) { return order.bits(entry.number); });
}

void InMemoryDataset::global_shuffle(TrainerGroup& trainers) {
  Memory& memory = loaded("global_shuffle");
  std::vector<RowStore::Entry>& entries = memory.rows.entries();
  const std::vector<int64_t> counts = gather_counts(std::ssize(entries), trainers);
  if (!std::exchange(memory.is_numbered_globally, true)) {
    const int64_t before =
        std::accumulate(counts.begin(), counts.begin() + trainers.worker_index(), int64_t{0});
    for (RowStore::Entry& entry : entries) entry.number += before;
  }

  const Random placing = state().random_for_epoch().fork(UINT64_MAX);
  RowStore received(state().plan);
  // Every trainer takes part in every round, until no trainer has rows left to send.
  auto next = entries.begin();
  while (std::ranges::max(gather_counts(entries.end() - next, trainers)) != 0) {
    std::vector<std::vector<int64_t>> messages(counts.size());
    for (size_t words = 0; next != entries.end() && words < kRoundWords; ++next) {
      const size_t destination = placing.bits(next->number) % counts.size();
      RowStore::append_to(messages[destination], *next);
      words += next->words.size();
    }
    std::vector<Tensor> tensors;
    tensors.reserve(messages.size());
    for (const std::vector<int64_t>& message : messages)
      tensors.push_back(Tensor::from({std::ssize(message)}, message));
    for (const Tensor& given : trainers.all_to_all(tensors))
      received.add_all(given.values<int64_t>());
  }
  memory.rows = std::move(received);
  local_shuffle();
}

int64_t InMemoryDataset::get_memory_data_size() const {
  return memory_ ? std::ssize(memory_->rows.entries()) : 0;
}

int64_t InMemoryDataset::get_memory_data_size(TrainerGroup& trainers) const {
  const std::vector<int64_t> counts = gather_counts(get_memory_data_size(), trainers);
  return std::accumulate(counts.begin(), counts.end(), int64_t{0});
}

std::unique_ptr<Dataset::Rows> InMemoryDataset::begin_pass(const std::stop_token& /*stop*/) {
  return std::make_unique<MemoryRows>(loaded("a pass"));
}

InMemoryDataset::Memory& InMemoryDataset::loaded(const char* call) const {
  if (!memory_) fail(ErrorCode::kFailedPrecondition, "call load_into_memory before {}", call);
  return *memory_;
}

}  // namespace flotilla
