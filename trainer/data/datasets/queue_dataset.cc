// Streams rows from the files, for each pass of a QueueDataset and to load an InMemoryDataset.
#include "flotilla/trainer/data/datasets/dataset_state.h"
#include "flotilla/trainer/data/datasets/parallel_parsing.h"
#include "flotilla/trainer/data/rows/bad_rows.h"
#include "flotilla/trainer/data/rows/ordered_rows.h"
#include "flotilla/trainer/data/rows/row_exchange.h"

namespace flotilla {

std::unique_ptr<Dataset::Rows> Dataset::State::parse(std::unique_ptr<RawRows> texts,
                                                     bool held_out) {
  class ParsedRows : public Rows {
   public:
    ParsedRows(State& state, std::unique_ptr<RawRows> texts, bool held_out)
        : state_(state),
          texts_(std::move(texts)),
          holdout_(state.options.seed, state.holdout),
          wants_held_out_(held_out),
          parser_(state.plan),
          bad_rows_(state.options.max_bad_rows,
                    !held_out && std::exchange(state.has_logged_bad_rows, true)) {}

    bool next(Row& row) override {
      while (const std::optional<RawRow> text = next_text()) {
        if (bad_rows_.parse(parser_, *text, row)) return true;
      }
      return false;
    }

    int64_t skip(int64_t count) override {
      return must_parse_in_order() ? Rows::skip(count) : texts_->skip(count, holdout_);
    }

    bool push_rest_in_parallel(int threads, BatchQueue& queue) override {
      if (must_parse_in_order()) return false;
      others_counts_ = parse_batches_in_parallel([this] { return next_text(); }, state_.plan,
                                                 state_.options.batch_size, threads, queue);
      return true;
    }

    PassSummary summary() const override {
      PassSummary summary{0, bad_rows_.count(), parser_.labels().counts()};
      for (const auto& [label, count] : others_counts_) summary.label_counts[label] += count;
      return summary;
    }

   private:
    // A row's place in the pass depends on the bad rows before it. And without labels, a file's
    // first row may decide how its other rows are read.
    bool must_parse_in_order() const {
      return state_.options.max_bad_rows != 0 || !state_.plan.labelled;
    }

    std::optional<RawRow> next_text() {
      std::optional<RawRow> text = texts_->next();
      while (text && holdout_.has(text->number) != wants_held_out_) text = texts_->next();
      return text;
    }

    const State& state_;
    std::unique_ptr<RawRows> texts_;
    Holdout holdout_;
    bool wants_held_out_;
    RowParser parser_;
    BadRows bad_rows_;
    std::map<std::string, int64_t> others_counts_;  // Of the labels that other parsers have read.
  };
  return std::make_unique<ParsedRows>(*this, std::move(texts), held_out);
}

std::unique_ptr<Dataset::Rows> Dataset::State::read_held_out(const std::stop_token& stop) {
  const RowIndex& rows = indexed();
  const bool is_shuffled = options.shuffle_buffer != 0;
  const std::vector<RowRun> runs = rows_of_share(share, rows.row_count(), is_shuffled);
  const bool is_received = received && received->runs() == runs;
  // The shuffle will need the same copy.
  const SpooledRows* copy = is_received ? received.get() : spool_of(runs, !is_shuffled, stop);
  if (copy != nullptr) return parse(copy->read(runs), /*held_out=*/true);
  return parse(std::make_unique<FileRows>(std::make_shared<FileOpener>(options.files, plan, stop),
                                          rows.spans(runs)),
               /*held_out=*/true);
}

std::unique_ptr<Dataset::Rows> Dataset::State::read_files(Share part, int64_t shuffle_buffer,
                                                          const std::stop_token& stop) {
  const auto opener = std::make_shared<FileOpener>(options.files, plan, stop);
  if (shuffle_buffer == 0 && !index) {
    opener->stream_pipe_output();
    std::vector<RowSpan> spans;
    spans.reserve(options.files.paths.size());
    for (size_t file = 0; file < options.files.paths.size(); ++file) spans.push_back({file});
    return parse(std::make_unique<FileRows>(opener, spans));
  }

  const RowIndex& rows = indexed(stop);
  const auto reader_of = [&](const SpooledRows* copy) -> OpenRuns {
    if (copy != nullptr) return std::bind_front(&SpooledRows::read, copy);
    return [opener, &rows](const std::vector<RowRun>& runs) {
      return std::make_unique<FileRows>(opener, rows.spans(runs));
    };
  };
  if (shuffle_buffer == 0) {
    const std::vector<RowRun> runs = rows_of_share(part, rows.row_count(), false);
    const bool is_received = received && received->runs() == runs;
    return parse(
        std::make_unique<OrderedRows>(runs, reader_of(is_received ? received.get() : nullptr)));
  }

  const Random random = random_for_epoch().fork(part.index);
  const std::vector<RowRun> runs = rows_of_share(part, rows.row_count(), !has_early_order);
  const bool is_piped = !options.files.pipe_command.empty();
  ShuffleLanes lanes{{runs}};
  const bool fits = part.end(rows.row_count()) - part.begin(rows.row_count()) <= shuffle_buffer;
  if (!has_early_order && !fits) lanes = lanes_across(runs, random);
  if (has_early_order && (!fits || (is_piped && !is_shared)))
    lanes = early_lanes(runs.front(), rows, is_piped, random);
  return parse(std::make_unique<ShuffledRows>(
      std::move(lanes), reader_of(spool_of(runs, fits, stop)), shuffle_buffer, random));
}

const RowIndex& Dataset::State::indexed(const std::stop_token& stop) {
  if (index) return *index;
  FileOpener opener(options.files, plan, stop);
  return index.emplace(opener, nullptr);
}

void Dataset::State::receive_piped_share(bool is_striped, TrainerGroup& trainers) {
  if (options.files.pipe_command.empty()) return;
  received = exchange_piped_rows(std::make_shared<FileOpener>(options.files, plan), indexed(),
                                 is_striped, trainers);
}

const SpooledRows* Dataset::State::spool_of(const std::vector<RowRun>& runs, bool fits_in_buffer,
                                            const std::stop_token& stop) {
  if (has_early_order) return nullptr;
  if (received && received->runs() == runs) return received.get();
  const RowIndex& rows = indexed(stop);
  if (rows.is_seekable() || fits_in_buffer) return nullptr;
  if (!spool || spool->runs() != runs) {
    spool.reset();
    spool =
        SpooledRows::copy_of(std::make_shared<FileOpener>(options.files, plan, stop), rows, runs);
  }
  return spool.get();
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
        rows_read_ = share_->skip(range().first);
      }
      if (!share_->next(row)) return false;
      ++rows_read_;
      return true;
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
  state().receive_piped_share(/*is_striped=*/options.shuffle_buffer != 0, trainers);
}

std::unique_ptr<Dataset::Rows> QueueDataset::begin_pass(const std::stop_token& stop) {
  if (state().remaining) return state().read_remaining(stop);
  return state().read_files(state().share, state().options.shuffle_buffer, stop);
}

}  // namespace flotilla
