// Two tasks over one embedding table, each with its own program and scope. It prints the same alone
// and as a cluster, to rounding:
//
//   flotilla launch --server-num 2 --worker-num 2 -- build/bin/two_tasks
#include <flotilla/flotilla.h>

#include <iomanip>
#include <iostream>

namespace fl = flotilla;

namespace {

constexpr int kBatchSize = 48;  // Over all trainers.

struct Task {
  std::string name;
  fl::Program main = {};
  fl::Program startup = {};
  fl::Scope scope = {};
};

// "items" is the same parameter in both tasks. The names of the heads keep them apart.
fl::Variable build_loss(const Task& task) {
  const fl::ProgramGuard guard(task.main, task.startup);
  auto item = fl::layers::data("item", {-1, 1}, fl::kInt64);
  auto label = fl::layers::data("label", {-1, 1}, fl::kFloat64);
  auto row =
      fl::layers::sparse_embedding(item, 8, {.param_attr = {"items"}, .dtype = fl::kFloat64});
  auto score =
      fl::layers::fc(row, 1, {.param_attr = {task.name + ".w"}, .bias_attr = {task.name + ".b"}});
  return fl::layers::mean(task.name == "click"
                              ? fl::layers::sigmoid_cross_entropy_with_logits(score, label)
                              : fl::layers::square_error_cost(score, label));
}

// One of `shares` parts of a step's batch.
fl::Feed make_batch(const Task& task, int step, int share, int shares) {
  std::vector<int64_t> items;
  std::vector<double> labels;
  for (int row = share; row < kBatchSize; row += shares) {
    const int item = (step * kBatchSize + row) * 37 % 101;
    items.push_back(item);
    labels.push_back(task.name == "click" ? static_cast<double>(item % 5 >= 3) : item % 5);
  }
  const fl::Shape shape = {std::ssize(items), 1};
  return {{"item", fl::Tensor::from(shape, items)}, {"label", fl::Tensor::from(shape, labels)}};
}

}  // namespace

int main() try {
  fl::Fleet fleet;
  fleet.init();
  const std::vector<Task> tasks = {{"click"}, {"rating"}};
  const std::vector<fl::Variable> losses = {build_loss(tasks[0]), build_loss(tasks[1])};
  fleet.distributed_optimizer(fl::Adagrad({.learning_rate = 0.1}))
      .minimize(losses, {tasks[0].scope, tasks[1].scope}, {tasks[0].startup, tasks[1].startup});
  if (fleet.is_server()) {
    fleet.init_server();
    fleet.run_server();
    return 0;
  }

  fleet.init_worker();  // It prepares both scopes.
  fl::Executor exe;
  // Every trainer takes the same number of steps. Otherwise they would need a barrier between
  // programs.
  for (int step = 0; step < 60; ++step) {
    for (int t = 0; t < 2; ++t) {
      const fl::Feed batch = make_batch(tasks[t], step, fleet.worker_index(), fleet.worker_num());
      exe.run(fleet.main_program(t), batch, {}, tasks[t].scope);
    }
  }
  fleet.barrier_worker();
  for (int t = 0; t < 2; ++t) {
    const fl::Program test = tasks[t].main.clone(/*for_test=*/true);
    const double loss =
        exe.run(test, make_batch(tasks[t], 0, 0, 1), {losses[t]}, tasks[t].scope)[0].item();
    std::cout << tasks[t].name << " loss: " << std::setprecision(15) << loss << '\n';
  }
  fleet.stop_worker();
  return 0;
} catch (const fl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
