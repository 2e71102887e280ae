// Embedding tables for a framework that computes its own forward and backward passes.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "flotilla/fleet/fleet.h"

namespace flotilla {

// A table over all 64-bit ids. A row is made when its id is first trained and admitted.
struct TableSpec {
  std::string name;
  int64_t width;
  DataType dtype = kFloat32;
  Initializer initializer = {};  // By default rows start uniform within 0.01 of 0.
  TableLimits limits = {};
};

// Some tables, and the optimizer that trains them.
struct TableGroup {
  Optimizer optimizer;
  std::vector<TableSpec> tables;
};

// See CheckpointOptions. The client's owner decides when a checkpoint is due.
struct TableCheckpoints {
  std::filesystem::path folder;
  int keep = CheckpointOptions().keep;
  double grace_seconds = CheckpointOptions().grace_seconds;
};

// Ids to look up. They need only last for the call that takes them.
struct IdBags {
  std::span<const int64_t> ids;
  // Bag b is ids[offsets[b] : offsets[b + 1]]. Without offsets, each id is a bag of its own.
  std::span<const int64_t> offsets = {};
  std::optional<int64_t> padding = {};  // This id is left out of every bag.
};

// In training an id with no row reads as the value that it will start with, and in testing as
// zeros.
enum class ReadFor { kTraining, kTesting };

struct TableIds {
  std::string table;
  std::span<const int64_t> ids;
  ReadFor purpose = ReadFor::kTraining;
};

// The distinct ids that one batch has in each table. It is an immutable value that is cheap to
// copy.
class BatchIds {
 public:
  // A table may be named any number of times.
  explicit BatchIds(const std::vector<TableIds>& lookups);

 private:
  friend class TableClient;
  struct State;

  std::shared_ptr<const State> state_;
};

// Serves the tables that trainer 0 describes, and returns when every trainer has stopped. The Fleet
// must have had `init` and nothing since.
void serve_tables(Fleet& fleet, const DistributedStrategy& strategy = {});

// One trainer's use of the tables. They are on the job's servers, or in this process if it has
// none.
//
//   TableClient tables(fleet);
//   tables.open({{Adagrad(), {{"items", 16}}}});
//   for each batch: fetch (optional), look_up..., add_gradient..., step
//   fleet.stop_worker();
//
// Use it from one thread at a time. The Fleet must outlive it, and after `open` offers its
// collectives, `table_sizes` and `stop_worker` as usual.
class TableClient {
 public:
  // The Fleet must have had `init` and nothing since. The servers wait for `open` for as long as
  // trainer 0's client lives. Every mode but kGeo can be used.
  explicit TableClient(Fleet& fleet, const DistributedStrategy& strategy = {});
  TableClient(const TableClient&) = delete;
  TableClient& operator=(const TableClient&) = delete;
  ~TableClient();

  // Makes the tables, and joins the job. Every trainer calls it once, with the same names, widths
  // and types. The rest, with the seed of the initial values, is taken from trainer 0.
  void open(const std::vector<TableGroup>& groups, uint64_t seed = 0,
            const std::optional<TableCheckpoints>& checkpoints = {});

  // Reads a batch's rows in one round trip, for the look-ups that follow. Given the next batch, it
  // starts on that one's too, at once or when the step ends. Both only save time, and do nothing in
  // a lone process.
  void fetch(const BatchIds& batch, const std::optional<BatchIds>& next = {});

  // Returns the sum of each bag's rows, as [bags, width]. It makes no row.
  Tensor look_up(const std::string& table, const IdBags& bags,
                 ReadFor purpose = ReadFor::kTraining);

  // Returns how many look-ups have needed a round trip of their own.
  int64_t missed_look_ups() const;

  // Adds the gradient of what `look_up` returned for these bags to the step's.
  void add_gradient(const std::string& table, const IdBags& bags, std::span<const float> gradient);
  void add_gradient(const std::string& table, const IdBags& bags, std::span<const double> gradient);
  void drop_gradients();

  // Ends the step, and updates the rows with its gradients times the factor. A sync step averages
  // the trainers' gradients with equal weights.
  void step(double gradient_factor = 1);

  // Multiplies every optimizer's rate from now on. All trainers call it before the same step.
  void set_rate_factor(double factor);

  // See Scope::set_rows and Fleet::shrink.
  void set_rows(const std::string& table, const Tensor& ids, const Tensor& rows);
  void shrink(const ShrinkOptions& options);

  // Passes `use` all of a table's rows, some at a time.
  void for_each_page(const std::string& table,
                     const std::function<void(const Tensor& ids, const Tensor& rows)>& use);

  // With checkpoints, every trainer calls this before its first step. It loads the newest one, and
  // returns the state that this trainer gave for it, or trainer 0's if their number has changed.
  std::optional<std::string> resume();

  // Saves a checkpoint with any bytes of the caller's. Every trainer calls it, between two steps.
  void save_checkpoint(std::string_view state);

  // Returns whether this trainer or a server has had Fleet::preempt, and awaits a last checkpoint.
  bool is_preempted() const;

  // Throws if the job has failed. Call it now and then while something else is waited for.
  void check_peers();

  // Maps the names of tables in a saved file to the names of this job's.
  using SavedNames = std::map<std::string, std::string>;

  // Saves the tables' weights and any bytes of the caller's, in one file that appears whole. The
  // other trainers need not call it, but should be at rest.
  void save(const std::filesystem::path& folder, const SavedNames& names, std::string_view state);

  // Replaces the tables' rows with saved ones. Every trainer calls it, and trainer 0 reads them.
  void load(const std::filesystem::path& folder, const SavedNames& names);

  // Returns the caller's bytes from a folder that `save` wrote, once all of it has been checked.
  static std::string saved_state(const std::filesystem::path& folder);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace flotilla
