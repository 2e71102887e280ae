// Streams rows from the files, for each pass of a QueueDataset and to load an InMemoryDataset.
#include "flotilla/trainer/data/datasets/dataset_state.h"
#include "flotilla/trainer/data/rows/bad_rows.h"

namespace flotilla {

std::unique_ptr<Dataset::Rows> Dataset::State::read_files(Share part, int64_t shuffle_buffer,
                                                          const std::stop_token& stop) {
  class FileRows : public Rows {
   public:
    FileRows(State& state, ShuffledRows texts)
        : texts_(std::move(texts)),
          parser_(state.plan),
          bad_rows_(state.options.max_bad_rows, std::exchange(state.has_logged_bad_rows, true)) {}

    bool next(Row& row) override {
      while (const std::optional<TextRow> text = texts_.next()) {
        if (bad_rows_.parse(parser_, *text, row)) return true;
      }
      return false;
    }
    PassSummary summary() const override {
      return {0, bad_rows_.count(), parser_.labels().counts()};
    }

   private:
    ShuffledRows texts_;
    RowParser parser_;
    BadRows bad_rows_;
  };

  // An index lets plain files be shuffled in pieces. A pipe command's output can only be read from
  // its start, so it needs an index only to be shared.
  const bool reads_whole_files = !options.files.pipe_command.empty() && !is_shared;
  if (!index && shuffle_buffer != 0 && !reads_whole_files)
    index.emplace(options.files, plan, nullptr);
  RowPieces pieces;
  if (index && !reads_whole_files) {
    pieces = cut_into_pieces(*index, part, shuffle_buffer);
  } else {
    for (size_t file = 0; file < options.files.paths.size(); ++file)
      pieces.list.push_back({{file}});
  }
  return std::make_unique<FileRows>(
      *this, ShuffledRows(std::make_shared<FileOpener>(options.files, plan, stop),
                          std::move(pieces), shuffle_buffer, random_for_epoch().fork(part.index)));
}

std::unique_ptr<Dataset::Rows> Dataset::State::read_remaining(const std::stop_token& stop) {
  class RangeRows : public Rows {
   public:
    RangeRows(State& state, std::stop_token stop) : state_(state), stop_(std::move(stop)) {}

    bool next(Row& row) override {
      for (; range_ < state_.remaining->ranges().size(); finish_range()) {
        if (next_in_range(row)) return true;
      }
      return false;
    }
    PassSummary summary() const override { return summary_; }

   private:
    const RowRange& range() const { return state_.remaining->ranges()[range_]; }

    bool next_in_range(Row& row) {
      if (range().end && std::max(rows_read_, range().first) >= range().end) return false;
      if (!share_) {
        share_ = state_.read_files({range().share, range().share_count},
                                   state_.options.shuffle_buffer, stop_);
      }
      while (share_->next(row)) {
        if (rows_read_++ >= range().first) return true;
      }
      return false;
    }

    void finish_range() {
      if (!range().end) {
        const PassSummary whole_share = share_->summary();
        summary_.bad_rows += whole_share.bad_rows;
        for (const auto& [label, count] : whole_share.label_counts)
          summary_.label_counts[label] += count;
      }
      state_.remaining->set_length(range_, std::max<int64_t>(rows_read_ - range().first, 0));
      ++range_;
      rows_read_ = 0;
      share_.reset();
    }

    State& state_;
    std::stop_token stop_;
    size_t range_ = 0;
    std::unique_ptr<Rows> share_;  // It reads the range's share from the start.
    int64_t rows_read_ = 0;
    PassSummary summary_;
  };
  return std::make_unique<RangeRows>(*this, stop);
}

QueueDataset::QueueDataset(const DataSchema& schema, const DatasetOptions& options)
    : Dataset(schema, options, nullptr) {}

QueueDataset::QueueDataset(const DataSchema& schema, const DatasetOptions& options,
                           TrainerGroup& trainers)
    : Dataset(schema, options, &trainers) {
  state().can_read_any_share = true;
}

std::unique_ptr<Dataset::Rows> QueueDataset::begin_pass(const std::stop_token& stop) {
  if (state().remaining) return state().read_remaining(stop);
  return state().read_files(state().share, state().options.shuffle_buffer, stop);
}

}  // namespace flotilla
