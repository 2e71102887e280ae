// Measures what checkpoints cost a job with a large table, alone or under `flotilla launch`. It
// prints one line of JSON.
//
//   checkpoint_stalls ROWS FOLDER
#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>

#include "flotilla/flotilla.h"

namespace fl = flotilla;
namespace fs = std::filesystem;

namespace {

constexpr int64_t kWidth = 16;
constexpr int64_t kIdsOfAStep = int64_t{256} * 26;

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

uintmax_t bytes_in(const fs::path& folder) {
  uintmax_t bytes = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    bytes += entry.file_size();
  return bytes;
}

class Training {
 public:
  explicit Training(fl::Fleet& fleet) : fleet_(fleet) {}

  // Trains once on each id below `end`.
  void train_all(int64_t end) {
    int64_t next = 0;
    while (next < end) step([&] { return std::min(next++, end - 1); });
  }

  // Trains on ids from all over the table until `is_done`, and returns the longest step.
  double longest_step(int64_t rows, const std::function<bool()>& is_done) {
    double longest = 0;
    while (!is_done()) {
      const Clock::time_point start = Clock::now();
      step([&] { return static_cast<int64_t>(random_() % rows); });
      longest = std::max(longest, milliseconds_since(start));
    }
    return longest;
  }

 private:
  void step(const std::function<int64_t()>& next_id) {
    std::ranges::generate(ids_, next_id);
    executor_.run(fleet_.main_program(), {{"ids", fl::Tensor::from({kIdsOfAStep, 1}, ids_)}}, {});
    fleet_.set_position({});
  }

  fl::Fleet& fleet_;
  fl::Executor executor_;
  std::vector<int64_t> ids_ = std::vector<int64_t>(kIdsOfAStep);
  std::mt19937_64 random_{1};
};

void measure(fl::Fleet& fleet, int64_t rows, const fs::path& folder) {
  Training training(fleet);
  training.train_all(rows);
  int steps = 0;
  const double usual = training.longest_step(rows, [&] { return ++steps > 500; });

  const fs::path whole = folder / "checkpoint-000001";
  const Clock::time_point start = Clock::now();
  fleet.begin_checkpoint({});
  const double pause = milliseconds_since(start);
  steps = 0;
  const double longest = training.longest_step(rows, [&] {
    ++steps;
    return exists(whole / "manifest.flotilla");
  });
  const double writing = milliseconds_since(start);

  fleet.save_checkpoint({});
  training.train_all(rows / 100);
  fleet.save_checkpoint({});
  std::cout << "{\"usual_ms\": " << usual << ", \"pause_ms\": " << pause
            << ", \"longest_ms\": " << longest << ", \"writing_ms\": " << writing
            << ", \"steps\": " << steps << ", \"whole_bytes\": " << bytes_in(whole)
            << ", \"delta_bytes\": " << bytes_in(folder / "checkpoint-000003") << "}\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: checkpoint_stalls ROWS FOLDER");
  fl::Fleet fleet;
  fleet.init();
  const fl::Variable ids = fl::layers::data("ids", {-1, 1}, fl::kInt64);
  fleet.distributed_optimizer(fl::Adagrad())
      .minimize(fl::layers::mean(fl::layers::sparse_embedding(ids, kWidth)));
  fleet.keep_checkpoints({.folder = argv[2], .every_seconds = 0});
  if (fleet.is_server()) {
    fleet.init_server();
    fleet.run_server();
    return 0;
  }
  fleet.init_worker();
  fleet.resume();
  measure(fleet, std::stoll(argv[1]), argv[2]);
  fleet.stop_worker();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
