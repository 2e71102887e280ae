#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

class Persistables : public ::testing::Test {
 protected:
  // A table, and a head of this name and size.
  struct Model {
    Model(const std::string& head, int64_t size)
        : output(layers::fc(layers::sparse_embedding(ids, 2, {{"table"}}), size,
                            {.param_attr = {head}, .bias = false})) {
      Adam().minimize(layers::mean(output));
      Executor().run(default_startup_program());
    }

    static void train_on(int64_t id) {
      Executor().run(default_main_program(), {{"ids", Tensor::from<int64_t>({1, 1}, {id})}});
    }

    FreshDefaults defaults;
    Variable ids = layers::data("ids", {-1, 1}, kInt64);
    Variable output;
  };

  Persistables() {
    const Model model("head", 1);
    Model::train_on(1);
    save_persistables(folder_ / "state");
    save_inference_model(folder_ / "model", {model.ids}, {model.output});
  }

  TempFolder folder_;
};

TEST_F(Persistables, LoadingPutsEverythingBack) {
  const Model model("head", 1);
  for (const int64_t id : {2, 3}) Model::train_on(id);
  load_persistables(folder_ / "state");
  save_persistables(folder_ / "again");
  EXPECT_EQ(read_file(folder_ / "again/persistables.flotilla"),
            read_file(folder_ / "state/persistables.flotilla"));
}

TEST_F(Persistables, AnInferenceModelCanStartAnotherHead) {
  const Model model("new_head", 4);
  const Numbers before = numbers_in(global_scope().get("new_head"));
  load_persistables(folder_ / "model");
  EXPECT_EQ(global_scope().table_size("table"), 1);
  EXPECT_EQ(numbers_in(global_scope().get("new_head")), before);
  EXPECT_EQ(global_scope().get("learning_rate_0.step").item(), 0);
}

TEST_F(Persistables, OfThemAndAModelInOneFolderTheNewerIsLoaded) {
  for (const bool is_model_newer : {true, false}) {
    const std::filesystem::path both = folder_ / (is_model_newer ? "model-last" : "state-last");
    {
      const Model model("head", 1);
      const auto save = [&](bool as_model) {
        as_model ? save_inference_model(both, {model.ids}, {model.output})
                 : save_persistables(both);
      };
      Model::train_on(1);
      save(!is_model_newer);
      Model::train_on(2);
      save(is_model_newer);
    }
    const Model model("head", 1);
    load_persistables(both);
    EXPECT_EQ(global_scope().table_size("table"), 2);
  }
}

TEST_F(Persistables, WhatDoesNotFitChangesNothing) {
  {
    const Model model("head", 4);
    EXPECT_FAILS(kInvalidArgument, "'head' is float32[2, 1] in",
                 load_persistables(folder_ / "state"));
    EXPECT_FAILS(kIo, "holds neither", load_persistables(folder_ / "absent"));
  }
  {
    const FreshDefaults defaults;
    layers::create_parameter({1});
    EXPECT_FAILS(kInvalidArgument, "has none of the program's parameters",
                 load_persistables(folder_ / "state"));
  }
  const Model model("head", 1);
  const Numbers before = numbers_in(global_scope().get("head"));
  const std::string bytes = read_file(folder_ / "state/persistables.flotilla");
  folder_.write("state/persistables.flotilla", bytes.substr(0, bytes.size() - 1));
  EXPECT_FAILS(kBadData, "is damaged", load_persistables(folder_ / "state"));
  EXPECT_EQ(numbers_in(global_scope().get("head")), before);
}

}  // namespace
}  // namespace flotilla
