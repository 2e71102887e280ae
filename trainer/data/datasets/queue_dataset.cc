// Streams rows from the files, for each pass of a QueueDataset and to load an InMemoryDataset.
#include "flotilla/trainer/data/datasets/dataset_state.h"
#include "flotilla/trainer/data/rows/bad_rows.h"

namespace flotilla {

std::unique_ptr<Dataset::Rows> Dataset::State::read_files(int64_t shuffle_buffer) {
  class FileRows : public Rows {
   public:
    FileRows(State& state, RowPieces pieces, int64_t buffer_rows)
        : texts_(std::make_shared<FileOpener>(state.options.files, state.plan, stop_.get_token()),
                 std::move(pieces), buffer_rows, state.random_for_epoch().fork(state.share.index)),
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
    void interrupt() override { stop_.request_stop(); }

   private:
    std::stop_source stop_;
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
    pieces = cut_into_pieces(*index, share, shuffle_buffer);
  } else {
    for (size_t file = 0; file < options.files.paths.size(); ++file)
      pieces.list.push_back({{file}});
  }
  return std::make_unique<FileRows>(*this, std::move(pieces), shuffle_buffer);
}

QueueDataset::QueueDataset(const DataSchema& schema, const DatasetOptions& options)
    : Dataset(schema, options, nullptr) {}

QueueDataset::QueueDataset(const DataSchema& schema, const DatasetOptions& options,
                           TrainerGroup& trainers)
    : Dataset(schema, options, &trainers) {}

std::unique_ptr<Dataset::Rows> QueueDataset::begin_pass() {
  return state().read_files(state().options.shuffle_buffer);
}

}  // namespace flotilla
