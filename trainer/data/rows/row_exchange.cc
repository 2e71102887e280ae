#include "flotilla/trainer/data/rows/row_exchange.h"

#include <algorithm>
#include <random>
#include <set>

#include "flotilla/runtime/tensor/byte_tensor.h"
#include "flotilla/trainer/data/rows/shuffle_order.h"

namespace flotilla {
namespace {

// How much each trainer reads in one round. Server 0 holds all trainers' rows of a round at once.
constexpr size_t kRoundBytes = 4 << 20;

// Consecutive rows of one file, and the trainer that is to have them.
struct Delivery {
  size_t file;
  RowRun rows;
  int rank;
};

// Returns the deliveries of the files that this trainer reads, in the order of their rows. A
// trainer that wants no rows has an empty share.
std::vector<Delivery> plan_deliveries(const FileListing& listing, const RowIndex& index,
                                      const std::vector<std::vector<RowRun>>& shares,
                                      int own_rank) {
  const int trainers = static_cast<int>(shares.size());
  const std::vector<RowRun> files = index.file_runs();
  std::vector<Delivery> deliveries;
  for (int rank = 0; rank < trainers; ++rank) {
    for (const RowSpan& span : index.spans(shares[rank])) {
      if (listing.reader_of(span.file, trainers) != own_rank) continue;
      const int64_t first = files[span.file].first + span.first;
      deliveries.push_back({span.file, {first, first + span.count.value_or(0)}, rank});
    }
  }
  std::ranges::stable_sort(deliveries, {}, [](const Delivery& one) { return one.rows.first; });
  return deliveries;
}

std::vector<RowSpan> spans_of(const std::vector<Delivery>& deliveries, const RowIndex& index) {
  std::vector<RowRun> runs(deliveries.size());
  std::ranges::transform(deliveries, runs.begin(), &Delivery::rows);
  return index.spans(runs);
}

// Reads the rows of some deliveries, a round at a time.
class RowSender {
 public:
  RowSender(std::shared_ptr<FileOpener> opener, const RowIndex& index,
            std::vector<Delivery> deliveries)
      : opener_(std::move(opener)),
        deliveries_(std::move(deliveries)),
        rows_(opener_, spans_of(deliveries_, index)) {}

  // Returns a message for each trainer.
  std::vector<proto::RowBlocks> next_round(int trainers) {
    std::vector<proto::RowBlocks> messages(trainers);
    for (size_t bytes = 0; next_ < deliveries_.size() && bytes < kRoundBytes;) {
      Delivery& delivery = deliveries_[next_];
      proto::RowBlocks::Block& block = *messages[delivery.rank].add_blocks();
      block.set_file(delivery.file);
      block.set_first_row(delivery.rows.first);
      for (RowRun& left = delivery.rows; left.first < left.end && bytes < kRoundBytes;
           ++left.first) {
        const RawRow row = rows_.expect_next();
        block.add_texts(row.text.data(), row.text.size());
        block.add_lines(row.line);
        bytes += row.text.size() + sizeof row;
      }
      if (sent_heads_.emplace(delivery.file, delivery.rank).second) {
        FileHead head = opener_->read_head(delivery.file);
        bytes += head.text.size();
        block.set_format(head.format);
        block.set_head(std::move(head.text));
      }
      if (delivery.rows.first == delivery.rows.end) ++next_;
    }
    for (proto::RowBlocks& message : messages) message.set_has_more(next_ < deliveries_.size());
    return messages;
  }

 private:
  std::shared_ptr<FileOpener> opener_;
  std::vector<Delivery> deliveries_;  // Each has only the rows that are still to be sent.
  size_t next_ = 0;
  FileRows rows_;
  std::set<std::pair<size_t, int>> sent_heads_;  // The files, and the ranks that have their heads.
};

[[noreturn]] void fail_damaged() { fail(ErrorCode::kBadData, "a trainer's rows are damaged"); }

// Adds the rows that other trainers send to a spool.
class RowReceiver {
 public:
  RowReceiver(const std::shared_ptr<FileOpener>& opener, const std::vector<RowRun>& share)
      : opener_(*opener), rows_(std::make_unique<SpooledRows>(opener, share)) {}

  void add(const proto::RowBlocks::Block& block) {
    if (block.file() >= opener_.files().paths.size() || block.texts_size() != block.lines_size())
      fail_damaged();
    Format*& format = formats_[block.file()];
    if (!block.format().empty())
      format = rows_->keep(opener_.make_format_from(block.file(), {block.format(), block.head()}));
    if (format == nullptr) fail_damaged();
    for (int i = 0; i < block.texts_size(); ++i)
      rows_->add(block.first_row() + i, {block.texts(i), format, block.lines(i)});
  }

  bool has_all_rows() const { return rows_->has_all_rows(); }

  std::unique_ptr<SpooledRows> finish() {
    rows_->finish();
    return std::move(rows_);
  }

 private:
  FileOpener& opener_;
  std::unique_ptr<SpooledRows> rows_;
  std::map<size_t, Format*> formats_;  // The key is the file.
};

// A trainer's own rows do not travel. Returns whether every trainer took part to the end.
bool exchange_all(RowSender& sender, RowReceiver& receiver, TrainerGroup& trainers) {
  bool is_whole = true;
  for (bool has_more = true; has_more;) {
    std::vector<proto::RowBlocks> messages = sender.next_round(trainers.worker_num());
    proto::RowBlocks& own = messages[trainers.worker_index()];
    for (const auto& block : own.blocks()) receiver.add(block);
    own.clear_blocks();
    std::vector<Tensor> tensors;
    tensors.reserve(messages.size());
    for (const proto::RowBlocks& message : messages)
      tensors.push_back(tensor_of_bytes(message.SerializeAsString()));
    has_more = false;
    const std::vector<Tensor> answers = trainers.unrepeated_all_to_all(tensors);
    is_whole = is_whole && answers.size() == tensors.size();
    for (const Tensor& given : answers) {
      const std::string_view bytes = bytes_in_tensor(given);
      proto::RowBlocks message;
      if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) fail_damaged();
      for (const auto& block : message.blocks()) receiver.add(block);
      has_more = has_more || message.has_more();
    }
  }
  return is_whole;
}

}  // namespace

std::unique_ptr<SpooledRows> exchange_piped_rows(const std::shared_ptr<FileOpener>& opener,
                                                 const RowIndex& index, bool is_striped,
                                                 TrainerGroup& trainers) {
  const DataFiles& files = opener->files();
  const int own_rank = trainers.worker_index();
  const bool wants_rows = std::ranges::any_of(
      files.paths, [&](const std::string& path) { return !files.listing->copy_of(path); });
  // A trainer that rejoins is given the answer that the lost one had, which has another number.
  const int64_t nonce = std::random_device()();
  const std::vector<Tensor> requests = trainers.all_gather(
      Tensor::from<int64_t>({3}, {wants_rows ? 1 : 0, is_striped ? 1 : 0, nonce}));
  if (std::ssize(requests) != trainers.worker_num()) return nullptr;

  std::vector<std::vector<RowRun>> shares(requests.size());
  bool is_rejoining = false;
  for (int rank = 0; rank < trainers.worker_num(); ++rank) {
    const std::vector<int64_t> request = requests[rank].to_vector<int64_t>();
    if (request.at(0) != 0)
      shares[rank] =
          rows_of_share({rank, trainers.worker_num()}, index.row_count(), request.at(1) != 0);
    if (rank == own_rank) is_rejoining = request.at(2) != nonce;
  }
  if (std::ranges::all_of(shares, &std::vector<RowRun>::empty)) return nullptr;

  std::unique_ptr<SpooledRows> share;
  if (!is_rejoining) {
    RowSender sender(opener, index, plan_deliveries(*files.listing, index, shares, own_rank));
    RowReceiver receiver(opener, shares[own_rank]);
    const bool is_whole = exchange_all(sender, receiver, trainers);
    if (wants_rows && (is_whole || receiver.has_all_rows())) share = receiver.finish();
  }
  // A trainer that rejoins within the exchange waits here, which lets the others go on without it.
  trainers.all_gather(Tensor::from<int64_t>({1}, {0}));
  return share;
}

}  // namespace flotilla
