#pragma once

#include <deque>
#include <functional>
#include <future>

#include "flotilla/trainer/scoring/scorer.h"

namespace flotilla {

// Scores rows on other threads while the caller goes on reading, and hands the results back in the
// rows' order, on the caller's thread. The model must outlive it.
class ScoringPipeline {
 public:
  // Takes a row and its prediction, which is null for a bad row.
  using Use = std::function<void(const Row&, const Prediction*)>;

  // At most `threads` blocks of rows are being scored at once. With one, the caller scores them.
  ScoringPipeline(const TrainedModel& model, int threads, Use use);

  // Takes the row's contents, and leaves others in their place.
  void add(Row& row, bool is_good);

  // Hands back all the rows that have been added.
  void flush();

 private:
  struct Block {
    explicit Block(const TrainedModel& model) : scorer(model) {}

    Scorer scorer;
    std::vector<Row> good;  // The first `good_count` are in use. The others keep their memory.
    size_t good_count = 0;
    std::vector<std::pair<size_t, Row>> bad;  // Each has the number of good rows before it.
    // This comes last, so that its thread ends before the rest is destroyed.
    std::future<std::vector<Prediction>> predictions;
  };

  void start_current();
  void hand_back(Block& block);

  const TrainedModel& model_;
  size_t threads_;
  Use use_;
  std::deque<Block> blocks_;  // A ring, which grows to `threads_` blocks and one to fill.
  size_t current_ = 0;
};

}  // namespace flotilla
