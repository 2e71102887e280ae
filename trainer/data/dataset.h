// Batches from files. Their order depends on the seed, the epoch and the rank, and never on timing.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/trainer/data/batch.h"
#include "flotilla/trainer/data/data_schema.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

struct DatasetOptions {
  DataFiles files = {};
  int64_t batch_size = 32;
  uint64_t seed = 0;
  int64_t shuffle_buffer = 0;  // For a QueueDataset: how many rows it mixes. 0 keeps their order.
  int64_t max_bad_rows = 0;    // How many this trainer may skip in one reading of its rows.
  bool labelled = true;        // Otherwise rows need no label, and batches have none.
};

// What one trainer read in one pass, with any rows that `seek` left out.
struct PassSummary {
  int64_t rows = 0;
  int64_t bad_rows = 0;
  std::map<std::string, int64_t> label_counts = {};  // For classes: the first 1,000 spellings.
};

// One trainer's rows. Given a Fleet that has had init_worker, every trainer must make the dataset
// at the same point and with the same files, and each gets an equal run of the rows. Otherwise all
// the files are this trainer's own, as from split_files. Use a dataset from one thread at a time.
class Dataset {
 public:
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset();

  // One pass, after which the epoch goes up by one. Another thread reads a few batches ahead.
  PassSummary for_each_batch(const std::function<void(const Batch&)>& use);

  int64_t epoch() const;  // 0 at first.
  void set_epoch(int64_t epoch);

  // The epoch, and how many of its rows have been handed out, counting a batch that is in use.
  Position position() const;

  // Sets the epoch, and makes the next pass leave out that many rows. It still reads them.
  void seek(const Position& position);

  // The rows in the files, bad ones included, for all who share them. It may have to read them.
  int64_t row_count();

 protected:
  struct State;
  class Rows;

  Dataset(const DataSchema& schema, const DatasetOptions& options, TrainerGroup* sharers);

  State& state() const { return *state_; }

 private:
  virtual std::unique_ptr<Rows> begin_pass() = 0;

  std::unique_ptr<State> state_;
};

// Streams its files on each pass, in bounded memory.
class QueueDataset : public Dataset {
 public:
  QueueDataset(const DataSchema& schema, const DatasetOptions& options);
  QueueDataset(const DataSchema& schema, const DatasetOptions& options, TrainerGroup& sharers);

 private:
  std::unique_ptr<Rows> begin_pass() override;
};

// Parses its rows once, and keeps them.
class InMemoryDataset : public Dataset {
 public:
  InMemoryDataset(const DataSchema& schema, const DatasetOptions& options);
  InMemoryDataset(const DataSchema& schema, const DatasetOptions& options, TrainerGroup& sharers);
  ~InMemoryDataset() override;

  void load_into_memory();
  void release_memory();

  // Puts this trainer's rows in the order that the seed gives them for this epoch.
  void local_shuffle();

  // First sends each row to the trainer that the seed gives it for this epoch. All must call it.
  void global_shuffle(TrainerGroup& trainers);

  // The rows that this trainer holds, or that all do, who must then all call it.
  int64_t get_memory_data_size() const;
  int64_t get_memory_data_size(TrainerGroup& trainers) const;

 private:
  struct Memory;
  class MemoryRows;

  std::unique_ptr<Rows> begin_pass() override;
  Memory& loaded(const char* call) const;

  std::unique_ptr<Memory> memory_;
};

}  // namespace flotilla
