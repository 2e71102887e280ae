#include <algorithm>
#include <numeric>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

using Ids = std::vector<int64_t>;
using ::testing::WhenSorted;

Ids numbers_to(int64_t end) {
  Ids ids(end);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

// Each row's only id is its number.
std::string numbered_rows(int64_t count) {
  std::string text;
  for (const int64_t id : numbers_to(count)) text += fmt::format("{} {}:0.5\n", id % 2, id);
  return text;
}

Ids pass_over(Dataset& dataset) {
  Ids ids;
  dataset.for_each_batch([&](const Batch& batch) {
    std::ranges::copy(batch.feed.at("ids.features").values<int64_t>(), std::back_inserter(ids));
  });
  return ids;
}

class Datasets : public DataTest {
 protected:
  // What each of three trainers returns, in rank order.
  static std::vector<Ids> from_trainers(const std::function<Ids(Fleet&)>& work) {
    std::vector<Ids> results(3);
    ThreadCluster(2, 3).run([&](Fleet& fleet) {
      fleet.distributed_optimizer(SGD()).minimize(layers::create_parameter({1}));
      if (!serve_or_join(fleet)) return;
      results[fleet.worker_index()] = work(fleet);
      fleet.stop_worker();
    });
    return results;
  }

  static Ids joined(const std::vector<Ids>& parts) {
    Ids all;
    for (const Ids& part : parts) all.insert(all.end(), part.begin(), part.end());
    return all;
  }

  const DataSchema schema_ = DataSchema::infer({}, {.format = "libsvm"});
};

TEST_F(Datasets, KeepTheirProgramPreparedUntilItOrItsScopeChanges) {
  // A rewrite runs whenever a program is prepared.
  static int preparations = 0;
  op_registry().scope_rewrites.emplace_back([](BlockDesc&, const Scope&) { ++preparations; });
  const FreshDefaults defaults;
  const Variable w = layers::create_parameter({1}, kFloat32, {"w", initializer::constant(0)});
  SGD({.learning_rate = 1}).minimize(w);
  Executor().run(default_startup_program());
  QueueDataset dataset(schema_, {.files = {{folder_.write("rows", numbered_rows(1))}}});
  const auto preparations_in = [&](const auto& pass, const PassOptions& options = {}) {
    preparations = 0;
    pass(default_main_program(), dataset, options);
    return preparations;
  };
  preparations_in(train_from_dataset);
  preparations_in(infer_from_dataset);
  EXPECT_EQ(preparations_in(train_from_dataset), 0);
  EXPECT_EQ(preparations_in(infer_from_dataset), 0);
  EXPECT_EQ(global_scope().get("w").item(), -2);

  const Variable doubled = layers::scale(w, 2);
  EXPECT_GT(preparations_in(infer_from_dataset, {.fetch_list = {doubled}}), 0);
  const Scope other;
  Executor(CPUPlace(), other).run(default_startup_program());
  preparations_in(train_from_dataset, {.scope = other});
  EXPECT_EQ(other.get("w").item(), -1);
  op_registry().scope_rewrites.pop_back();
}

TEST_F(Datasets, SharersWithDifferentFilesOfOneLengthAreRefused) {
  const std::vector<std::string> files = {
      folder_.write("a", "1 1:1\n"), folder_.write("b", "1 2:1\n"), folder_.write("c", "1 3:1\n")};
  from_trainers([&](Fleet& fleet) {
    EXPECT_FAILS(kInvalidArgument, "different files",
                 QueueDataset(schema_, {.files = {fleet.split_files(files)}}, fleet));
    return Ids();
  });
}

// Leaves out the exchange of rows, as a slice does that has moved within it.
class AbsentTrainer : public TrainerGroup {
 public:
  explicit AbsentTrainer(Fleet& fleet) : fleet_(fleet) {}

  int worker_index() const override { return fleet_.worker_index(); }
  int worker_num() const override { return fleet_.worker_num(); }
  std::vector<Tensor> all_gather(const Tensor& own) override { return fleet_.all_gather(own); }
  std::vector<Tensor> all_to_all(const std::vector<Tensor>& /*for_each_rank*/) override {
    return {};
  }

 private:
  Fleet& fleet_;
};

TEST_F(Datasets, OnlyTrainersThatMissPipedRowsRunTheCommandThemselves) {
  const std::string rows = folder_.write("rows", numbered_rows(100));
  // Trainer 0 sends all the rows, so its absence costs two more runs, and another's costs one.
  for (const int absent : {0, 1}) {
    const std::string runs = folder_.write("runs", "");
    const DataFiles files{{rows}, fmt::format("printf x >>'{}'; cat", runs)};
    const std::vector<Ids> shares = from_trainers([&](Fleet& fleet) {
      AbsentTrainer away(fleet);
      TrainerGroup& present = fleet;
      QueueDataset dataset(schema_, {.files = files},
                           fleet.worker_index() == absent ? away : present);
      return pass_over(dataset);
    });
    EXPECT_EQ(joined(shares), numbers_to(100));
    EXPECT_EQ(read_file(runs), absent == 0 ? "xxx" : "xx");
  }
}

TEST_F(Datasets, APassGoesOnFromAnyPositionInIt) {
  const DatasetOptions options{
      .files = file_of(numbered_rows(50)), .batch_size = 7, .shuffle_buffer = 16};
  QueueDataset whole(schema_, options);
  whole.set_epoch(3);
  const Ids order = pass_over(whole);
  std::vector<Position> positions;
  whole.set_epoch(3);
  whole.for_each_batch([&](const Batch&) { positions.push_back(whole.position()); });
  ASSERT_EQ(positions.size(), 8);
  for (const Position& position : positions) {
    QueueDataset resumed(schema_, options);
    resumed.seek(position);
    EXPECT_EQ(pass_over(resumed), Ids(order.begin() + position.rows, order.end()));
    EXPECT_EQ(resumed.epoch(), 4);
    EXPECT_EQ(pass_over(resumed).size(), 50);
  }
  whole.seek({0, 51});
  EXPECT_FAILS(kBadData, "the pass has only 50 rows", pass_over(whole));
}

TEST_F(Datasets, APredictorRefusesAModelWhoseTargetIsALogit) {
  const SchemaInputs inputs = schema_.add_inputs();
  const Variable logit =
      layers::scale(layers::sequence_pool(inputs.slots[0].values.value_or(inputs.label), "sum"), 4);
  save_inference_model(folder_ / "model", inputs.all, {logit},
                       {.metadata = {{kSchemaKey, schema_.serialize()}}});
  EXPECT_FAILS(kInvalidArgument, "gives 2, which is no probability",
               Predictor(folder_ / "model").predict_row("1 7:0.5"));
}

TEST_F(Datasets, TheOrderFollowsTheSeedAndTheEpoch) {
  const DatasetOptions options{.files = file_of(numbered_rows(3000)), .shuffle_buffer = 100};
  QueueDataset dataset(schema_, options);
  const Ids first = pass_over(dataset);
  const Ids second = pass_over(dataset);
  EXPECT_THAT(first, WhenSorted(numbers_to(3000)));
  EXPECT_NE(second, first);

  QueueDataset again(schema_, options);
  again.set_epoch(1);
  EXPECT_EQ(pass_over(again), second);
  QueueDataset other(schema_, {.files = options.files, .seed = 1, .shuffle_buffer = 100});
  EXPECT_NE(pass_over(other), first);
  QueueDataset unshuffled(schema_, {options.files});
  EXPECT_EQ(pass_over(unshuffled), numbers_to(3000));
}

TEST_F(Datasets, ASmallBufferStillMixesASortedFile) {
  QueueDataset dataset(schema_, {.files = file_of(numbered_rows(20'000)), .shuffle_buffer = 256});
  Ids first_rows = pass_over(dataset);
  first_rows.resize(1000);
  EXPECT_NEAR(std::ranges::count_if(first_rows, [](int64_t id) { return id < 10'000; }), 500, 200);
}

TEST_F(Datasets, BadRowsAreSkippedAndCountedUpToTheLimit) {
  const DataFiles files = file_of("1 0:1\nbad\n0 1:1\n1 x:1\n");
  const auto pass_with = [&](int64_t limit) {
    return QueueDataset(schema_, {.files = files, .max_bad_rows = limit})
        .for_each_batch([](const Batch&) {});
  };
  EXPECT_EQ(pass_with(2).rows, 2);
  EXPECT_EQ(pass_with(2).bad_rows, 2);
  EXPECT_FAILS(kBadData, "line 4, column 'features': the id 'x'", pass_with(1));
}

TEST_F(Datasets, AFileThatChangesIsAnError) {
  QueueDataset dataset(schema_, {.files = file_of(numbered_rows(5)), .shuffle_buffer = 9});
  pass_over(dataset);
  for (const int rows : {4, 6}) {
    file_of(numbered_rows(rows));
    EXPECT_FAILS(kBadData, "changed while it was being read", pass_over(dataset));
  }
}

// The command never ends, so the pass returns only if it kills it.
TEST_F(Datasets, AnErrorInTrainingStopsTheReader) {
  QueueDataset dataset(schema_,
                       {.files = {file_of(numbered_rows(100'000)).paths, "cat; tail -f /dev/null"},
                        .batch_size = 1000});
  EXPECT_FAILS(kInvalidArgument, "enough",
               dataset.for_each_batch([](const Batch&) { fail_argument("enough"); }));
}

TEST_F(Datasets, MemoryGivesWhatStreamingGivesAndShufflesIt) {
  const DatasetOptions options{.files = file_of("x,c,label\n1,a|b,1\n,,0\n3.5,c,1\n"),
                               .batch_size = 2};
  const DataSchema table =
      DataSchema::infer(options.files, {.dense = {"x"}, .multi_valued = {"c"}});
  QueueDataset streamed(table, options);
  InMemoryDataset held(table, options);
  EXPECT_FAILS(kFailedPrecondition, "call load_into_memory", batches_of(held));
  held.load_into_memory();
  EXPECT_EQ(batches_of(held), batches_of(streamed));

  InMemoryDataset numbered(schema_, {file_of(numbered_rows(100))});
  numbered.load_into_memory();
  numbered.local_shuffle();
  const Ids first = pass_over(numbered);
  EXPECT_THAT(first, WhenSorted(numbers_to(100)));
  numbered.local_shuffle();
  EXPECT_NE(pass_over(numbered), first);
  numbered.set_epoch(0);
  numbered.local_shuffle();
  EXPECT_EQ(pass_over(numbered), first);
  numbered.release_memory();
  EXPECT_EQ(numbered.get_memory_data_size(), 0);
}

TEST_F(Datasets, TrainersShareOneFileHoweverItIsRead) {
  for (const DataFiles& files :
       {file_of(numbered_rows(100)), DataFiles{{folder_ / "data"}, "cat"},
        DataFiles{{folder_.write("packed", gzipped(numbered_rows(100)))}}}) {
    EXPECT_EQ(joined(from_trainers([&](Fleet& fleet) {
                QueueDataset dataset(schema_, {files}, fleet);
                return pass_over(dataset);
              })),
              numbers_to(100));
  }
}

TEST_F(Datasets, AGlobalShuffleSpreadsOneTrainersRowsOverAll) {
  const DataFiles files = file_of(numbered_rows(900));
  const auto shuffled = [&](Fleet& fleet) {
    InMemoryDataset dataset(schema_, {{fleet.split_files(files.paths)}});
    dataset.load_into_memory();
    dataset.global_shuffle(fleet);
    EXPECT_EQ(dataset.get_memory_data_size(fleet), 900);
    return pass_over(dataset);
  };
  const std::vector<Ids> parts = from_trainers(shuffled);
  EXPECT_THAT(joined(parts), WhenSorted(numbers_to(900)));
  for (const Ids& part : parts) EXPECT_NEAR(part.size(), 300, 60);
  EXPECT_FALSE(std::ranges::is_sorted(parts[0]));
  EXPECT_EQ(from_trainers(shuffled), parts);
}

TEST_F(Datasets, APassTrainsOnEveryRowAndInferenceMakesNone) {
  const DataFiles files = file_of(numbered_rows(101));
  ThreadCluster(2, 3).run([&](Fleet& fleet) {
    const SchemaInputs inputs = schema_.add_inputs();
    const Variable logit =
        layers::sequence_pool(layers::sparse_embedding(inputs.slots[0].ids, 1, {{"table"}}), "sum");
    const Variable loss =
        layers::mean(layers::sigmoid_cross_entropy_with_logits(logit, inputs.label));
    fleet.distributed_optimizer(Adagrad({.learning_rate = 1})).minimize(loss);
    if (!serve_or_join(fleet)) return;
    QueueDataset dataset(schema_, {.files = files, .batch_size = 11}, fleet);
    const auto worst_loss = [&] {
      double worst = 0;
      infer_from_dataset(fleet.main_program(), dataset,
                         {.fetch_list = {loss}, .fetch_handler = [&](const PassStep& step) {
                            worst = std::max(worst, step.fetched[0].item());
                          }});
      return worst;
    };
    EXPECT_NEAR(worst_loss(), 0.693, 0.001);
    EXPECT_EQ(fleet.table_sizes().at("table"), 0);
    fleet.barrier_worker();
    train_from_dataset(fleet.main_program(), dataset, {.thread = 2});
    EXPECT_EQ(fleet.table_sizes().at("table"), 101);
    EXPECT_LT(worst_loss(), 0.35);
    fleet.stop_worker();
  });
}

TEST_F(Datasets, ALoneProcessMeasuresAndShrinksATableThatWasMadeAgain) {
  const DataFiles files = file_of(numbered_rows(101));
  ThreadCluster(0, 1).run([&](Fleet& fleet) {
    const SchemaInputs inputs = schema_.add_inputs();
    const Variable loss =
        layers::mean(layers::sparse_embedding(inputs.slots[0].ids, 1, {{"table"}}));
    fleet.distributed_optimizer(SGD({.learning_rate = 1})).minimize(loss);
    if (!serve_or_join(fleet)) return;
    global_scope().erase("table");
    Executor().run(fleet.startup_program());
    QueueDataset dataset(schema_, {.files = files, .batch_size = 11}, fleet);
    train_from_dataset(fleet.main_program(), dataset);
    EXPECT_EQ(fleet.table_sizes().at("table"), 101);
    fleet.shrink({.min_count = 2});
    EXPECT_EQ(fleet.table_sizes().at("table"), 0);
    fleet.stop_worker();
  });
}

}  // namespace
}  // namespace flotilla
