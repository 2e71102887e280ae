// One program for a lone process, a server and a trainer. Run it alone, or as a cluster:
//
//   flotilla launch --server-num 2 --worker-num 2 -- build/bin/click_model
#include <flotilla/flotilla.h>

#include <iostream>
#include <random>

namespace fl = flotilla;

namespace {

// Each example has one to three ids. It is a click if one of them is a multiple of four.
fl::Feed make_batch(std::mt19937& random, int64_t size) {
  std::vector<int64_t> ids;
  std::vector<int64_t> offsets = {0};
  std::vector<float> labels(size);
  for (float& label : labels) {
    for (auto left = 1 + random() % 3; left > 0; --left) {
      ids.push_back(static_cast<int64_t>(random() % 200));
      if (ids.back() % 4 == 0) label = 1;
    }
    offsets.push_back(std::ssize(ids));
  }
  return {{"ids", fl::Tensor::from({std::ssize(ids), 1}, ids, offsets)},
          {"label", fl::Tensor::from({size, 1}, labels)}};
}

void train(fl::Fleet& fleet) {
  auto ids = fl::layers::data("ids", {-1, 1}, fl::kInt64, {.lod_level = 1});
  auto label = fl::layers::data("label", {-1, 1}, fl::kFloat32);
  auto pooled = fl::layers::sequence_pool(fl::layers::sparse_embedding(ids, 16), "sum");
  auto logit = fl::layers::fc(fl::layers::fc(pooled, 64, {.act = "relu"}), 1);
  auto loss = fl::layers::mean(fl::layers::sigmoid_cross_entropy_with_logits(logit, label));

  fleet.distributed_optimizer(fl::Adam({.learning_rate = 1e-3}), {.mode = fl::Mode::kSync})
      .minimize(loss);

  if (fleet.is_server()) {
    fleet.init_server();
    fleet.run_server();  // Returns when every trainer has stopped.
    return;
  }
  fl::Executor exe;
  exe.run(fleet.startup_program());
  fleet.init_worker();
  std::mt19937 random(fleet.worker_index());
  for (int step = 0; step < 400; ++step) {
    const std::vector<fl::Tensor> fetched =
        exe.run(fleet.main_program(), make_batch(random, 64), {loss});
    if (step % 100 == 0) std::cerr << "step " << step << ": loss " << fetched[0].item() << '\n';
  }
  fleet.barrier_worker();
  if (fleet.is_first_worker()) fleet.save_inference_model("model", {ids}, {logit});
  fleet.stop_worker();
}

// Any process can do this: it needs only the folder.
void test_saved_model() {
  constexpr int kExamples = 1000;
  const fl::InferenceModel model = fl::load_inference_model("model");
  std::mt19937 random(12345);
  const fl::Feed batch = make_batch(random, kExamples);
  const std::vector<fl::Tensor> logits =
      fl::Executor().run(model.program, {{"ids", batch.at("ids")}}, model.targets, model.scope);
  int right = 0;
  for (int i = 0; i < kExamples; ++i) {
    if ((logits[0].values<float>()[i] > 0) == (batch.at("label").values<float>()[i] == 1)) ++right;
  }
  std::cout << "right on " << right << " of " << kExamples << " new examples\n";
}

}  // namespace

int main() try {
  fl::Fleet fleet;
  fleet.init(fl::PaddleCloudRoleMaker());  // With no role in the environment: one local process.
  train(fleet);
  if (fleet.is_first_worker()) test_saved_model();
  return 0;
} catch (const fl::Error& error) {
  std::cerr << error.what() << '\n';
  return error.code() == fl::ErrorCode::kPeerLost ? 75 : 1;
}
