#include "flotilla/trainer/paddle/warm_start.h"

#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/tests/support/data.h"
#include "flotilla/tests/support/process.h"

namespace flotilla {
namespace {

class WarmStart : public CommandTest {
 protected:
  WarmStart() { std::filesystem::create_directory(folder_ / "saved"); }

  void save(const std::string& name, const Shape& shape, const Numbers& numbers) const {
    const PendingFile file(folder_ / ("saved/" + name));
    paddle::write_tensor_head(kFloat32, shape, file);
    file.write(bytes_of(tensor_of(kFloat32, shape, numbers)));
    file.commit();
  }

  void save_shard(const std::string& table, const std::string& text,
                  const std::string& file = "part-000-00000") const {
    std::filesystem::create_directory(folder_ / ("saved/" + table));
    folder_.write(fmt::format("saved/{}/{}", table, file), text);
  }

  static void add_table(const std::string& name, int64_t width) {
    layers::sparse_embedding(layers::data("ids_" + name, {-1, 1}, kInt64), width, {{name}});
  }

  paddle::Matches load() const {
    Executor().run(default_startup_program());
    return load_matching(
        paddle::SavedFiles::find(folder_ / "saved").value_or(paddle::SavedFiles()),
        {whole_placement(global_block_of(default_main_program())), global_scope()});
  }

  static Numbers rows(const std::string& table, const std::vector<int64_t>& ids) {
    Tensor read;
    table_in(global_scope(), table).read(ids, SparseTable::Absent::kZero, read);
    return numbers_in(read);
  }

  FreshDefaults defaults_;
};

TEST_F(WarmStart, MatchesByNameAndShapeAndTellsOfTheRest) {
  for (const char* name : {"same", "reshaped", "absent"})
    layers::create_parameter({2}, kFloat32, {name, initializer::constant(9)});
  add_table("table", 2);
  save("same", {2}, {1, 2});
  save("reshaped", {2, 1}, {3, 4});
  save("table", {2, 2}, {5, 6, 7, 8});
  folder_.write("saved/README", "notes");
  const paddle::Matches matches = load();
  EXPECT_THAT(matches.loaded, ElementsAre("'same'", "'table'"));
  EXPECT_THAT(matches.missing, ElementsAre("'absent' (float32[2])", "'reshaped' (float32[2])"));
  EXPECT_THAT(matches.unused, ElementsAre("'reshaped' (float32[2, 1])"));
  EXPECT_THAT(numbers_in(global_scope().get("same")), ElementsAre(1, 2));
  EXPECT_THAT(numbers_in(global_scope().get("reshaped")), ElementsAre(9, 9));
  EXPECT_THAT(rows("table", {1, 0, 2}), ElementsAre(7, 8, 5, 6, 0, 0));
}

TEST_F(WarmStart, ShardsOfEachOptimizerGiveTheWeightsAlone) {
  add_table("table", 3);
  // The first weight with its state, and the rest with theirs.
  const std::vector<std::pair<std::string, std::string>> layouts = {
      {"1", "2 3"},
      {"1 9", "2 3 9"},
      {"1 9", "2 3 9 9"},
      {"1 -9 9 0.9 0.99", "2 3 -9 -9 9 9 0.9 0.99"},
      {"1 -9 9 0.9 0.99", "2 3 -9 9 0.9 0.99"},
      {"1 9", "2 3 -9 -9 9 9 0.9 0.99"}};
  for (const auto& [head, rest] : layouts) {
    save_shard("table", fmt::format("18446744073709551615 0 0 0.1 7 1 {} {}\r\n\n", head, rest));
    save_shard("table", gzipped(fmt::format("5 0 0 0.1 1 0 {}\n", head)), "part-001-00001.gz");
    load();
    EXPECT_THAT(rows("table", {-1, 5}), ElementsAre(1, 2, 3, 1, 0, 0)) << head << " " << rest;
  }
}

TEST_F(WarmStart, NumberedShardsGoByWidthAndAreNeverGuessed) {
  add_table("left", 2);
  add_table("right", 2);
  add_table("wide", 5);
  save_shard("000", "1 0 0 0 1 0 -1 -2\n");
  save_shard("001", "1 0 0 0 1 0 -3 -4\n");
  save_shard("002", "1 0 0 0 1 0 -1 -2 -3 -4 -5\n");
  EXPECT_THAT(load().missing, ElementsAre(HasSubstr("give that its name"), HasSubstr("'right'")));
  EXPECT_THAT(rows("wide", {1}), ElementsAre(-1, -2, -3, -4, -5));
  std::filesystem::rename(folder_ / "saved/000", folder_ / "saved/right");
  EXPECT_THAT(load().missing, IsEmpty());
  EXPECT_THAT(rows("left", {1}), ElementsAre(-3, -4));
  EXPECT_THAT(rows("right", {1}), ElementsAre(-1, -2));
}

TEST_F(WarmStart, ANarrowerTablesStateIsNotTakenForWeights) {
  add_table("table", 4);
  std::string text;
  for (int id = 0; id < 10; ++id) text += fmt::format("{} 0 0 0 1 0 -1 0.5 -2 0.25\n", id);
  save_shard("000", text);
  EXPECT_THAT(load().loaded, IsEmpty());
  add_table("narrow", 2);
  load();
  EXPECT_THAT(rows("narrow", {3}), ElementsAre(-1, -2));
}

TEST_F(WarmStart, DamageIsNamedAndChangesNothing) {
  layers::create_parameter({1}, kFloat32, {"a", initializer::constant(9)});
  layers::create_parameter({1}, kFloat32, {"b"});
  add_table("table", 8);
  save("a", {1}, {1});
  const auto expect_refusal = [&](const std::string& words) {
    EXPECT_FAILS(kBadData, words, load());
    EXPECT_EQ(global_scope().get("a").item(), 9) << words;
  };
  folder_.write("saved/b", "");
  expect_refusal("saved/b' cannot be read as Paddle's parameters: it is cut short");
  save("b", {1}, {NAN});
  expect_refusal("has values that are not finite");
  save("b", {1}, {2});
  const std::string row = "1 0 0 0 1 0 1 2 3 4 5 6 7 8\n";
  save_shard("table", row + "2 0 0 0 1 0 1 2 3");
  expect_refusal("not those of a table of width 8");
  save_shard("table", row + "2 0 0 0 1 0 x\n");
  expect_refusal("part-000-00000, line 2: 'x' is not a plain number");
  save_shard("table", row + "2 0 0\n");
  expect_refusal("ends before its first weight");
  save_shard("table", gzipped(row).substr(0, 25));
  expect_refusal("gzip");
  save_shard("table", "1 0 0 0 1 0 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1\n");
  expect_refusal("fit several of Paddle's optimizers");
  save_shard("table", row, "part-001-00002");
  expect_refusal("has shard 1 missing");
}

TEST_F(WarmStart, InitFromGivesTheSameModelAloneAndOnServers) {
  folder_.write("rows", libsvm_rows(50));
  folder_.write("unseen", "1 1000:1\n1 1001:1\n");
  const std::string job =
      "train --holdout 0 --data rows --format libsvm --model lr --init-from saved --output ";
  save("fc_0.w_0", {1}, {1});
  expect_failure(2, "has none of the program's parameters", job + "none");
  save("bias", {1}, {0.5});
  save_shard("000", "1000 0 0 0 1 0 30 2 2\n1001 0 0 0 1 0 -30 2 2\n");
  const Outcome alone = run(job + "alone");
  EXPECT_THAT(
      alone.errors,
      HasSubstr("loaded from Paddle's 'saved': 'bias', 'weights' (2 rows from 'saved/000')"));
  EXPECT_THAT(alone.errors, HasSubstr("not used: 'fc_0.w_0'"));
  succeed(job + "served --server-num 3");
  EXPECT_TRUE(read_file(folder_ / "alone/model/model.flotilla") ==
              read_file(folder_ / "served/model/model.flotilla"));
  const Texts scores = lines_in(succeed("predict --model-dir served --data unseen"));
  EXPECT_NEAR(std::stod(scores.at(0)) - std::stod(scores.at(1)), 1, 1e-6);
  save("bias", {1}, {0.25});
  expect_failure(2, "other init_from", job + "alone");
}

}  // namespace
}  // namespace flotilla
