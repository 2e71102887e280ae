#include "flotilla/trainer/scoring/scoring_pipeline.h"

namespace flotilla {
namespace {

// Enough rows that starting a thread for them costs little.
constexpr size_t kBlockRows = 4 * Scorer::kLargeBatchRows;

}  // namespace

ScoringPipeline::ScoringPipeline(const TrainedModel& model, int threads, Use use)
    : model_(model), threads_(threads), use_(std::move(use)) {
  blocks_.emplace_back(model);
}

void ScoringPipeline::add(Row& row, bool is_good) {
  Block& block = blocks_[current_];
  if (is_good) {
    if (block.good_count == block.good.size()) block.good.emplace_back();
    std::swap(block.good[block.good_count++], row);
  } else {
    block.bad.emplace_back(block.good_count, row);
  }
  if (block.good_count + block.bad.size() < kBlockRows) return;
  start_current();
  current_ = threads_ == 1 ? 0 : (current_ + 1) % (threads_ + 1);
  if (current_ == blocks_.size()) blocks_.emplace_back(model_);
  hand_back(blocks_[current_]);
}

void ScoringPipeline::flush() {
  start_current();
  for (size_t age = 1; age <= blocks_.size(); ++age)
    hand_back(blocks_[(current_ + age) % blocks_.size()]);
}

void ScoringPipeline::start_current() {
  Block& block = blocks_[current_];
  block.predictions = std::async(
      threads_ == 1 ? std::launch::deferred : std::launch::async,
      [&block] { return block.scorer.score(std::span(block.good).first(block.good_count)); });
}

void ScoringPipeline::hand_back(Block& block) {
  if (!block.predictions.valid()) return;
  const std::vector<Prediction> predictions = block.predictions.get();
  size_t next = 0;
  const auto use_good_rows_up_to = [&](size_t end) {
    for (; next < end; ++next) use_(block.good[next], &predictions[next]);
  };
  for (const auto& [good_before, row] : std::exchange(block.bad, {})) {
    use_good_rows_up_to(good_before);
    use_(row, nullptr);
  }
  use_good_rows_up_to(std::exchange(block.good_count, 0));
}

}  // namespace flotilla
