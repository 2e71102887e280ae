// Tests of exporting to and importing from Paddle's files that do not need Paddle. The tests in
// tests/interop compare the results with Paddle's own.
#include <random>

#include "flotilla/runtime/tensor/host_memory.h"
#include "flotilla/tests/support/process.h"
#include "flotilla/trainer/paddle/export_model.h"
#include "flotilla/trainer/paddle/paddle_types.h"
#include "flotilla/trainer/paddle/tensor_file.h"

namespace flotilla {
namespace {

using ::testing::AllOf;

// Trains a small model for one step, saves it as "ours", and exports it for Paddle with the prefix
// "m". Its table has rows for the ids -7 and 30, which become the row numbers 1 and 2.
class PaddleModel : public CommandTest {
 protected:
  PaddleModel() {
    const Variable ids = layers::data("ids", {-1, 1}, kInt64, {.lod_level = 1});
    const Variable x = layers::data("x", {-1, 2});
    const Variable pooled =
        layers::sequence_pool(layers::sparse_embedding(ids, 3, {{"table"}}), "sum");
    const Variable hidden = layers::dropout(layers::fc(layers::concat({pooled, x}, 1), 4), 0.25);
    const Variable y = layers::fc(layers::layer_norm(hidden), 2, {.act = "softmax"});
    SGD().minimize(layers::mean(layers::square(y)));
    Executor executor;
    executor.run(default_startup_program());
    executor.run(default_main_program(), feed({-7, 30, 30}));
    save_inference_model(folder_ / "ours", {ids, x}, {y});
    export_for_paddle(load_inference_model(folder_ / "ours"), folder_ / "m");
  }

  static Feed feed(const std::vector<int64_t>& ids) {
    return {{"ids", Tensor::from({3, 1}, ids, {0, 2, 3})},
            {"x", Tensor::from<float>({2, 2}, {1, 2, -1, 0.5})}};
  }

  Numbers scores(const std::string& path, const std::vector<int64_t>& ids = {1, 0, 2}) const {
    const InferenceModel model = load_inference_model(folder_ / path);
    return numbers_in(Executor().run(model.program, feed(ids), model.targets, model.scope).at(0));
  }

  // Edits the exported program in its file.
  void change_program(const std::function<void(paddle::wire::Program::Block&)>& change) const {
    paddle::wire::Program program;
    ASSERT_TRUE(program.ParseFromString(read_file(folder_ / "m.pdmodel")));
    change(*program.mutable_blocks(0));
    folder_.write("m.pdmodel", program.SerializeAsString());
  }

  static paddle::wire::Op& op_in(paddle::wire::Program::Block& block, const std::string& type) {
    return *std::ranges::find(*block.mutable_ops(), type, &paddle::wire::Op::type);
  }

  FreshDefaults defaults_;
};

TEST_F(PaddleModel, AnExportPredictsFromRowNumbersWhatTheModelDoesFromIds) {
  EXPECT_THAT(scores("m", {1, 0, 2}), Pointwise(DoubleNear(1e-6), scores("ours", {-7, 404, 30})));
  EXPECT_NE(scores("m", {1, 0, 2}), scores("m", {2, 0, 1}));
  EXPECT_FAILS(kInvalidArgument, "the id 3 is outside", scores("m", {3, 0, 0}));
}

TEST_F(PaddleModel, PredictTakesASlotForEachFeed) {
  folder_.write("rows", "2 1 0 2 1 2\nbad\n1 2 2 -1 0.5\n");
  const Numbers expected = scores("m");
  Numbers printed;
  std::istringstream output(succeed("predict --model-dir m --data rows --max-bad-rows 1"));
  for (std::string word; output >> word;) printed.push_back(std::stod(word));
  EXPECT_THAT(printed, Pointwise(::testing::NanSensitiveDoubleNear(1e-6),
                                 {expected[0], expected[1], double{NAN}, double{NAN}, expected[2],
                                  expected[3]}));
  folder_.write("labelled", "1 1 2 -1 0.5 1 2\n");
  EXPECT_NEAR(std::stod(succeed("predict --model-dir m --data labelled --columns label,x,ids")),
              expected[2], 1e-6);
  EXPECT_NEAR(Predictor(folder_ / "m").predict_row("1 2 2 -1 0.5").probabilities.at(1), expected[3],
              1e-6);
  expect_failure(1, "the model's slots are 'ids', 'x', in that order",
                 "predict --model-dir m --data labelled");
  expect_failure(2, "it can only predict", "evaluate --model-dir m --data rows");
  EXPECT_THAT(succeed("inspect m.pdmodel"), HasSubstr("3 rows of 3 float32"));
}

TEST_F(PaddleModel, WhatIsUnsupportedIsAllNamedAtOnce) {
  change_program([](auto& block) {
    op_in(block, "concat").set_type("hash");
    paddle::add_attribute("scale_x", 0.5, paddle::IntegerWidth::k32Bits, op_in(block, "mul"));
    paddle::add_attribute("use_cudnn", true, paddle::IntegerWidth::k32Bits,
                          op_in(block, "softmax"));
    paddle::add_attribute("novel", true, paddle::IntegerWidth::k32Bits, op_in(block, "softmax"));
  });
  EXPECT_FAILS(kBadData,
               "support: the op 'hash'; the attribute 'scale_x' of 'mul'; the attribute 'novel' of "
               "'softmax'",
               scores("m"));
}

TEST_F(PaddleModel, AParametersNameCannotLeadOutOfItsFolder) {
  change_program([](auto& block) {
    auto& variable = *block.add_variables();
    variable.set_name("../m.pdiparams");
    variable.set_persistable(true);
    variable.mutable_type()->set_kind(paddle::kDense);
  });
  std::filesystem::create_directory(folder_ / "old");
  std::filesystem::copy(folder_ / "m.pdmodel", folder_ / "old/__model__");
  EXPECT_FAILS(kBadData, "'../m.pdiparams', which names no file beside it", scores("old"));
}

TEST_F(PaddleModel, AProgramThatPaddle3HasLeftBehindIsRefused) {
  folder_.write("m.json", R"({"notes": "the user's own"})");
  EXPECT_EQ(scores("m").size(), 4);
  folder_.write("m.json", R"({"base_code":{"magic":"pir"}})");
  for (const char* path : {"m", "m.json", "m.pdmodel", "."})
    EXPECT_FAILS(kConfiguration, "m.json' is in Paddle 3's format", scores(path));
}

TEST_F(PaddleModel, EveryTruncationOfTheParametersIsAnError) {
  const std::string whole = read_file(folder_ / "m.pdiparams");
  for (size_t size = 0; size < whole.size(); ++size) {
    folder_.write("m.pdiparams", whole.substr(0, size));
    EXPECT_FAILS(kBadData, "m.pdiparams' cannot be read as Paddle's parameters: it is cut short",
                 scores("m"))
        << size;
  }
  folder_.write("m.pdiparams", whole + "x");
  EXPECT_FAILS(kBadData, "1 bytes follow", scores("m"));
}

// The last 6 bytes hold only the version, without which the program is still valid.
TEST_F(PaddleModel, EveryTruncationOfTheProgramIsAnError) {
  const std::string whole = read_file(folder_ / "m.pdmodel");
  for (size_t size = 0; size + 6 < whole.size(); size += 7) {
    folder_.write("m.pdmodel", whole.substr(0, size));
    EXPECT_FAILS(kBadData, "m.pdmodel' is cut short, damaged", scores("m")) << size;
  }
}

TEST_F(PaddleModel, AHugeShapeIsRefusedBeforeAnythingIsAllocated) {
  {
    const PendingFile file(folder_ / "m.pdiparams");
    paddle::write_tensor_head(kFloat32, {1 << 20, 1 << 19}, file);
    file.commit();
  }
  const int64_t before = system_allocation_count();
  EXPECT_FAILS(kBadData, "cut short by at least 2199023255552 bytes",
               load_inference_model(folder_ / "m"));
  EXPECT_EQ(system_allocation_count(), before);
}

// The formats have no checksum, so a changed weight or name can go unnoticed.
TEST_F(PaddleModel, ChangedBytesGiveAnErrorOrAPrediction) {
  std::mt19937_64 random(1);
  for (const char* name : {"m.pdmodel", "m.pdiparams"}) {
    const std::string whole = read_file(folder_ / name);
    int errors = 0;
    for (int trial = 0; trial < 300; ++trial) {
      std::string changed = whole;
      changed[random() % whole.size()] ^= static_cast<char>(1 + random() % 255);
      folder_.write(name, changed);
      try {
        scores("m");
      } catch (const Error& error) {
        EXPECT_NE(error.code(), ErrorCode::kOutOfMemory) << error.what();
        ++errors;
      }
    }
    EXPECT_GT(errors, 60) << name;
    folder_.write(name, whole);
  }
}

TEST_F(PaddleModel, AnExportThatIsRefusedNamesEveryCauseAndLeavesTheOldFiles) {
  const FreshDefaults defaults;
  const Variable id = layers::data("id", {-1, 1}, kInt64);
  const Variable row = layers::sparse_embedding(id, 1);
  const Variable places = layers::cast(layers::range(layers::size(row, 0)), kFloat32);
  const Variable y = layers::elementwise_mul(places, layers::cast(id, kFloat32));
  Executor().run(default_startup_program());
  save_inference_model(folder_ / "odd", {id}, {y});
  const Numbers before = scores("m");
  expect_failure(1, "because of the ids 'id', which 'cast' computes with; the op 'range'",
                 "export --model-dir odd --format paddle --output m");
  EXPECT_EQ(scores("m"), before);
  expect_failure(2, "is a folder; give the start",
                 "export --model-dir odd --format npy --output here/");
  expect_failure(2, "holds no model", "export --model-dir absent --format npy --output m");
}

TEST_F(PaddleModel, AUsersOpIsNotTakenForPaddlesOfTheSameName) {
  const FreshDefaults defaults;
  register_op({.type = "stack",
               .shape_rule = [](ShapeRuleContext& op) { op.set_output_like("Out", "X"); },
               .kernel = [](CpuKernelContext&) {}});
  const Variable x = layers::data("x", {-1, 1});
  save_inference_model(folder_ / "own", {x}, layers::custom("stack", {{"X", {x}}}));
  EXPECT_FAILS(kInvalidArgument, "because of the op 'stack'",
               export_for_paddle(load_inference_model(folder_ / "own"), folder_ / "m"));
}

TEST_F(PaddleModel, ArraysHaveNumpysHeaderAndNamesThatStayInTheirFolder) {
  const FreshDefaults defaults;
  const Variable w = layers::create_parameter({1}, kFloat64, {"../a b", initializer::constant(2)});
  Executor().run(default_startup_program());
  save_inference_model(folder_ / "one", {}, {layers::square(w)});
  EXPECT_EQ(succeed("export --model-dir one --format npy --output n"), "n...%2Fa%20b.npy\n");
  const std::string bytes = read_file(folder_ / "n...%2Fa%20b.npy");
  EXPECT_EQ(bytes.substr(0, 10), std::string("\x93NUMPY\x01\x00\x76\x00", 10));
  EXPECT_THAT(bytes, AllOf(HasSubstr("{'descr': '<f8', 'fortran_order': False, 'shape': (1,), } "),
                           ::testing::EndsWith(std::string(" \n\0\0\0\0\0\0\0\x40", 10))));
  EXPECT_EQ(bytes.size(), 128 + 8);
}

}  // namespace
}  // namespace flotilla
