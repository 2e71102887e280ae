#include "flotilla/pserver/snapshot/record_file.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/tests/support/testing.h"
#include "flotilla/tests/support/thread_cluster.h"

namespace flotilla {
namespace {

struct Model {
  explicit Model(int64_t width)
      : output(layers::fc(layers::sparse_embedding(ids, width, {{"table"}}), 1)),
        loss(layers::mean(layers::square(output))) {}

  Variable ids = layers::data("ids", {-1, 1}, kInt64);
  Variable output;
  Variable loss;
};

Feed feed_of(const std::vector<int64_t>& ids) {
  return {{"ids", Tensor::from({std::ssize(ids), 1}, ids)}};
}

class SavedModel : public ProgramTest {
 protected:
  SavedModel() {
    Adam().minimize(model_.loss);
    executor_.run(default_startup_program());
    executor_.run(default_main_program(), feed_of({1, 2}));
    save_inference_model(folder_.path(), {model_.ids}, {model_.output},
                         {.metadata = {{"note", "\xff"}}});
  }

  TempFolder folder_;
  Model model_{2};
  std::string path_ = folder_ / "model.flotilla";
};

TEST_F(SavedModel, PredictsAsTheTestProgramDoesAndHoldsNoOptimizer) {
  const InferenceModel loaded = load_inference_model(folder_.path());
  const Feed feed = feed_of({2, 99, 1});
  EXPECT_EQ(
      numbers_in(executor_.run(loaded.program, feed, loaded.targets, loaded.scope)[0]),
      numbers_in(executor_.run(default_main_program().clone(true), feed, {model_.output})[0]));
  EXPECT_THAT(loaded.feed_names, ElementsAre("ids"));
  EXPECT_THAT(loaded.scope.local_names(), ElementsAre("fc_0.b_0", "fc_0.w_0", "table"));
  EXPECT_EQ(loaded.metadata.at("note"), "\xff");
}

TEST_F(SavedModel, AnyChangedOrMissingByteIsNoticed) {
  const std::string bytes = read_file(path_);
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] = static_cast<char>(changed[at] ^ 0x10);
    for (const std::string& damaged : {changed, bytes.substr(0, at)}) {
      folder_.write("model.flotilla", damaged);
      // The version follows the eight bytes that name the format.
      const bool is_newer = damaged == changed && at >= 8 && at < 12;
      ASSERT_TRUE(fails_with(is_newer ? ErrorCode::kConfiguration : ErrorCode::kBadData, path_,
                             [&] { load_inference_model(folder_.path()); }))
          << at;
    }
  }
}

TEST_F(SavedModel, AFileCannotMakeItsReaderAServer) {
  DistributeTranspiler transpiler;
  transpiler.transpile({.pservers = {"127.0.0.1:1"}});
  Record first;
  first.head.mutable_manifest()->set_program(
      transpiler.get_pserver_program("127.0.0.1:1").serialize());
  RecordWriter writer(path_);
  writer.write(first);
  writer.commit();
  EXPECT_FAILS(kBadData, "the op 'listen_and_serv'", load_inference_model(folder_.path()));
}

TEST_F(SavedModel, AFailedSaveLeavesTheOldOneAndNothingElse) {
  const std::string before = read_file(path_);
  EXPECT_FAILS(kInvalidArgument, "depend on 'ids'",
               save_inference_model(folder_.path(), {}, {model_.output}));
  EXPECT_FAILS(
      kInvalidArgument, "fc_0.b_0",
      save_inference_model(folder_.path(), {model_.ids}, {model_.output}, {.scope = Scope()}));
  EXPECT_EQ(read_file(path_), before);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 1);
}

TEST(SavedFromServers, IsTheSameFileEvenWhenAShardTakesSeveralPages) {
  constexpr int64_t kWidth = 16'384;
  std::vector<int64_t> ids = {1, 2, 3};
  for (int64_t id = 4; std::ssize(ids) < 2 * SparseTable::page_rows(kFloat32, kWidth) + 9; ++id) {
    if (shard_of_id(id) == 5) ids.push_back(id);
  }
  const TempFolder folder;
  for (const int servers : {0, 3}) {
    ThreadCluster(servers, 1).run([&](Fleet& fleet) {
      const Model model(kWidth);
      fleet.distributed_optimizer(SGD()).minimize(model.loss);
      if (!serve_or_join(fleet)) return;
      Executor().run(fleet.main_program(), feed_of(ids));
      fleet.save_inference_model(folder / std::to_string(servers), {model.ids}, {model.output});
      fleet.stop_worker();
    });
  }
  EXPECT_TRUE(read_file(folder / "0/model.flotilla") == read_file(folder / "3/model.flotilla"));
  EXPECT_EQ(load_inference_model(folder / "3").scope.table_size("table"), ids.size());
}

TEST(CancellationGuard, EndsRunsSavesAndLoadsUntilItIsGone) {
  const FreshDefaults defaults;
  const TempFolder folder;
  const Variable x = layers::data("x", {-1, 1});
  const Variable y = layers::fc(x, 1);
  Executor executor;
  executor.run(default_startup_program());
  save_inference_model(folder.path(), {x}, {y});
  const auto run = [&] {
    executor.run(default_main_program(), {{"x", Tensor(kFloat32, {1, 1})}}, {y});
  };
  {
    CancellationGuard guard;
    guard.cancel();
    EXPECT_FAILS(kCancelled, "interrupted", run());
    EXPECT_FAILS(kCancelled, "interrupted", save_inference_model(folder.path(), {x}, {y}));
    EXPECT_FAILS(kCancelled, "interrupted", load_inference_model(folder.path()));
  }
  run();
  EXPECT_THAT(load_inference_model(folder.path()).feed_names, ElementsAre("x"));
}

}  // namespace
}  // namespace flotilla
