// Usage: train_like_paddle OPTIMIZER dense|embedding
//
// This is one process of the job that test_optimizers.py launches. The servers load Paddle's
// parameters from start/, each trainer reads rows.<rank>, and the first trainer saves model/.
#include <flotilla/flotilla.h>

#include <iostream>

namespace fl = flotilla;

namespace {

fl::Optimizer optimizer_named(const std::string& name) {
  if (name == "sgd") return fl::SGD({.learning_rate = 0.1});
  if (name == "momentum") return fl::Momentum({.learning_rate = 0.05, .momentum = 0.9});
  if (name == "adagrad") return fl::Adagrad({.learning_rate = 0.05, .epsilon = 1e-6});
  return fl::Adam({.learning_rate = 0.01});
}

void train(const std::string& optimizer, bool has_embedding) {
  fl::Fleet fleet;
  fleet.init(fl::PaddleCloudRoleMaker());
  const fl::Variable ids = fl::layers::data("ids", {-1, 1}, fl::kInt64, {.lod_level = 1});
  const fl::Variable x = fl::layers::data("x", {-1, 6});
  const fl::Variable y = fl::layers::data("y", {-1, 1});
  fl::Variable input = x;
  if (has_embedding) {
    const fl::Variable pooled =
        fl::layers::sequence_pool(fl::layers::embedding(ids, {40, 4}), "sum");
    input = fl::layers::concat({pooled, x}, 1);
  }
  const fl::Variable prediction = fl::layers::fc(fl::layers::fc(input, 8, {.act = "tanh"}), 1);
  fleet.distributed_optimizer(optimizer_named(optimizer), {.min_block_size = 4})
      .minimize(fl::layers::mean(fl::layers::square_error_cost(prediction, y)));
  if (fleet.is_server()) {
    fleet.init_server("start");
    fleet.run_server();
    return;
  }
  fleet.init_worker();
  fl::QueueDataset rows(
      fl::DataSchema::of_variables({ids, x, y}),
      {.files = {{"rows." + std::to_string(fleet.worker_index())}}, .batch_size = 8});
  fl::train_from_dataset(fleet.main_program(), rows);
  if (fleet.is_first_worker()) fleet.save_inference_model("model", {ids, x}, {prediction});
  fleet.stop_worker();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  train(argv[1], std::string(argv[2]) == "embedding");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
