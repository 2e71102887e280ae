#include "flotilla/pserver/store/parameter_store.h"

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

// Position 0 is a dense parameter of two numbers, and position 1 a table of width 1. Both start at
// zero, and SGD subtracts their gradients.
class Store : public ProgramTest {
 protected:
  Store() {
    const Initializer zero = initializer::constant(0);
    const Variable rows =
        layers::sparse_embedding(layers::data("ids", {-1, 1}, kInt64), 1, {{"table", zero}});
    SGD({.learning_rate = 1})
        .minimize(
            layers::mean(layers::fc(rows, 2, {.param_attr = {"dense", zero}, .bias = false})));
    DistributeTranspiler transpiler;
    transpiler.transpile({.pservers = {"a:1"}});
    executor_.run(transpiler.get_startup_program("a:1"));
    store_ = std::make_unique<ParameterStore>(
        transpiler.get_pserver_program("a:1"), global_scope(),
        StoreSpec{{"dense", "table"},
                  {{1, {{"dense", "dense@GRAD", 2}, {"table", "table@GRAD", 3}}}}});
  }

  static Message push(int64_t examples, float gradient, int64_t id) {
    Message message{{},
                    {Tensor::from<float>({1, 2}, {gradient, 0}), Tensor::from<int64_t>({1}, {id}),
                     Tensor::from<float>({1, 1}, {gradient}), Tensor::from<int64_t>({1}, {1})}};
    message.envelope.mutable_push()->set_examples(examples);

    return message;
  }

  static Message read(int dense, int table) {
    Message message{{}, {Tensor::from<int64_t>({3}, {5, 6, 7})}};
    message.envelope.mutable_read()->add_dense(dense);
    message.envelope.mutable_read()->add_lookups()->set_parameter(table);
    return message;
  }

  std::unique_ptr<ParameterStore> store_;
};

TEST_F(Store, WeighsGradientsByTheirExamples) {
  store_->apply(std::vector{push(1, 8, 5), push(3, 4, 6), push(0, 100, 6)});
  const Message values = store_->read(read(0, 1));
  EXPECT_THAT(numbers_in(values.tensors.at(0)), ElementsAre(-5, 0));
  EXPECT_THAT(numbers_in(values.tensors.at(1)), ElementsAre(-2, -3, 0));
  EXPECT_EQ(global_scope().table_size("table"), 2);
}

TEST_F(Store, AMalformedRequestIsAnErrorAndChangesNothing) {
  EXPECT_FAILS(kBadData, "no dense variable at position 2", store_->read(read(2, 1)));
  EXPECT_FAILS(kBadData, "no dense variable at position 1", store_->read(read(1, 1)));
  EXPECT_FAILS(kBadData, "no table at position 0", store_->read(read(0, 0)));
  EXPECT_FAILS(kBadData, "-1 examples", store_->apply(std::vector{push(-1, 1, 5)}));
  Message twice;
  twice.envelope.mutable_read()->mutable_shards()->set_parameter(1);
  twice.envelope.mutable_read()->mutable_shards()->mutable_numbers()->Resize(2, 7);
  EXPECT_FAILS(kBadData, "not in rising order", store_->read(twice));
  Message bad = push(1, 1, 5);
  bad.tensors[2] = Tensor(kFloat32, {2, 1});
  EXPECT_FAILS(kInvalidArgument, "float32[2, 1]", store_->apply(std::vector{push(1, 1, 5), bad}));
  Message stray = push(1, 1, 5);
  stray.envelope.mutable_push()->set_program(1);
  EXPECT_FAILS(kBadData, "no program 1", store_->apply(std::vector{stray}));
  bad.tensors.pop_back();
  EXPECT_FAILS(kBadData, "3 tensors where 4 belong", store_->apply(std::vector{bad}));
  EXPECT_THAT(numbers_in(global_scope().get("dense")), ElementsAre(0, 0));
}

}  // namespace
}  // namespace flotilla
