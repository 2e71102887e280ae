// Datasets turn files into batches. The order of the rows depends on the seed, the epoch and the
// trainer's rank, and never on timing.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stop_token>

#include "flotilla/pserver/checkpoint/options.h"
#include "flotilla/trainer/data/batch.h"
#include "flotilla/trainer/data/data_schema.h"
#include "flotilla/trainer/trainer_group.h"

namespace flotilla {

struct DatasetOptions {
  DataFiles files = {};
  int64_t batch_size = 32;
  uint64_t seed = 0;

  // How many rows a QueueDataset mixes at a time, from all over its files. With 0 it keeps their
  // order.
  int64_t shuffle_buffer = 0;

  // How many bad rows this trainer may skip in one reading of its rows.
  int64_t max_bad_rows = 0;

  // If this is false, rows need no label, and batches have none.
  bool labelled = true;
};

class PassRunner;

// Counts what one trainer read in one pass, including any rows that `seek` left out.
struct PassSummary {
  int64_t rows = 0;
  int64_t bad_rows = 0;

  // For a loss with classes, how often each of the first 1,000 spellings of a label came. It may
  // lack the rows that `seek` left out, since those need not be read.
  std::map<std::string, int64_t> label_counts = {};
};

// Gives one trainer its rows. Use a dataset from one thread at a time.
//
// A dataset that is made with a TrainerGroup, such as a Fleet after init_worker, is shared. Every
// trainer must then make it at the same point and with the same files, and each gets an equal
// share of the rows. Without a group, all the files are this trainer's own, like those from
// split_files.
class Dataset {
 public:
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset();

  // Calls `use` on each batch of one pass, and then adds one to the epoch. `use` runs on the
  // calling thread, while another thread reads a few batches ahead.
  PassSummary for_each_batch(const std::function<void(const Batch&)>& use);

  // Within `use`, returns the batch that comes next if it has been read already, and else null. The
  // batch lasts until `use` returns.
  const Batch* next_batch() const;

  int64_t epoch() const;  // The first epoch is 0.
  void set_epoch(int64_t epoch);

  // Returns the epoch and how many of its rows have been handed out, counting a batch in use.
  Position position() const;

  // Sets the epoch, and makes the next pass leave out the position's rows. The pass still has to
  // read those rows. If the position is from another number of trainers, a shared QueueDataset
  // takes an equal part of the rows that they had left, and any other dataset throws.
  void seek(const Position& position);

  // Returns the number of rows in the files, including bad rows and other trainers' rows. The first
  // call may have to read the files.
  int64_t row_count();

 protected:
  struct State;
  class Rows;

  Dataset(const DataSchema& schema, const DatasetOptions& options, TrainerGroup* trainers);

  State& state() const { return *state_; }

 private:
  friend class PassRunner;

  // A request through `stop` makes a reader that is waiting for data throw.
  virtual std::unique_ptr<Rows> begin_pass(const std::stop_token& stop) = 0;

  std::unique_ptr<State> state_;
};

// A dataset that streams its files on each pass, in bounded memory.
class QueueDataset : public Dataset {
 public:
  QueueDataset(const DataSchema& schema, const DatasetOptions& options);
  QueueDataset(const DataSchema& schema, const DatasetOptions& options, TrainerGroup& trainers);

 private:
  std::unique_ptr<Rows> begin_pass(const std::stop_token& stop) override;
};

// A dataset that parses its rows once and keeps them in memory.
class InMemoryDataset : public Dataset {
 public:
  InMemoryDataset(const DataSchema& schema, const DatasetOptions& options);
  InMemoryDataset(const DataSchema& schema, const DatasetOptions& options, TrainerGroup& trainers);
  ~InMemoryDataset() override;

  // Reads this trainer's rows. Call it before any shuffle or pass.
  void load_into_memory();
  void release_memory();

  // Puts this trainer's rows in the order that the seed gives them for this epoch.
  void local_shuffle();

  // Sends each row to the trainer that the seed gives it for this epoch, and then shuffles locally.
  // Every trainer must call it.
  void global_shuffle(TrainerGroup& trainers);

  // Returns how many rows this trainer holds.
  int64_t get_memory_data_size() const;

  // Returns how many rows all the trainers hold together. Every trainer must call it.
  int64_t get_memory_data_size(TrainerGroup& trainers) const;

 private:
  struct Memory;
  class MemoryRows;

  std::unique_ptr<Rows> begin_pass(const std::stop_token& stop) override;
  Memory& loaded(const char* call) const;

  std::unique_ptr<Memory> memory_;
};

}  // namespace flotilla
