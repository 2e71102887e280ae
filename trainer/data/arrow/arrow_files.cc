#include "flotilla/trainer/data/arrow/arrow_files.h"

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "flotilla/trainer/data/arrow/arrow_cells.h"
#include "flotilla/trainer/data/arrow/arrow_errors.h"

namespace flotilla {
namespace {

using BatchPointer = std::shared_ptr<arrow::RecordBatch>;

// Arrow's own allocator would keep what the first pass frees, where the tables could not use it.
arrow::MemoryPool* reading_pool() { return arrow::system_memory_pool(); }

// Shows Arrow a run of an open file's bytes as a whole file.
class ExtentFile : public arrow::io::RandomAccessFile {
 public:
  ExtentFile(int descriptor, uint64_t offset, uint64_t size)
      : descriptor_(descriptor),
        offset_(static_cast<int64_t>(offset)),
        size_(static_cast<int64_t>(size)) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return size_; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Status Seek(int64_t position) override {
    if (position < 0 || position > size_) return arrow::Status::Invalid("the file ends too soon");
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t wanted, void* bytes) override {
    const int64_t count = available(wanted);
    for (int64_t filled = 0; filled < count;) {
      const ssize_t added = TEMP_FAILURE_RETRY(pread(
          descriptor_, static_cast<char*>(bytes) + filled, count - filled, offset_ + position_));
      if (added <= 0) return arrow::Status::IOError(added < 0 ? strerror(errno) : "it has shrunk");
      filled += added;
      position_ += added;
    }
    return count;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t wanted) override {
    auto allocated = arrow::AllocateBuffer(available(wanted), reading_pool());
    if (!allocated.ok()) return allocated.status();
    std::shared_ptr<arrow::Buffer> buffer = std::move(allocated).ValueUnsafe();
    ARROW_RETURN_NOT_OK(Read(buffer->size(), buffer->mutable_data()));
    return buffer;
  }

 private:
  int64_t available(int64_t wanted) const {
    return std::clamp<int64_t>(wanted, 0, size_ - position_);
  }

  int descriptor_;
  int64_t offset_;
  int64_t size_;
  int64_t position_ = 0;
};

// Packs the rows of the batches that a subclass decodes.
class BatchedFile : public TableFile {
 public:
  const std::vector<TableColumn>& columns() const final { return columns_; }

  void start(size_t group, std::vector<int> cell_columns, bool uses_threads) final {
    std::vector<int> fields;
    cell_columns_.clear();
    for (size_t field = 0; field + 1 < first_columns_.size(); ++field) {
      const std::span own(cell_columns.data() + first_columns_[field],
                          cell_columns.data() + first_columns_[field + 1]);
      // Without any field, Arrow would read them all.
      const bool is_last_chance = fields.empty() && field + 2 == first_columns_.size();
      if (std::ranges::count(own, -1) == std::ssize(own) && !is_last_chance) continue;
      fields.push_back(static_cast<int>(field));
      cell_columns_.insert(cell_columns_.end(), own.begin(), own.end());
    }
    start_fields(static_cast<int>(group), fields, uses_threads);
  }

  int64_t read_batch() final {
    packers_.clear();
    block_ = {};
    BatchPointer batch;
    do batch = next_batch();
    while (batch && batch->num_rows() == 0);
    if (!batch) return 0;
    std::span<const int> cell_columns = cell_columns_;
    for (const auto& array : batch->columns()) {
      if (CellPacker packer = make_cell_packer(array, cell_columns))
        packers_.push_back(std::move(packer));
    }
    return batch_rows_ = batch->num_rows();
  }

  std::string_view row(int64_t position) final {
    if (position < block_start_ || position >= block_start_ + std::ssize(block_))
      pack_block(position);
    return block_[position - block_start_].bytes();
  }

 protected:
  void set_schema(const arrow::Schema& schema) {
    for (const auto& field : schema.fields()) {
      add_table_columns(*field, columns_);
      first_columns_.push_back(columns_.size());
    }
  }

 private:
  // Packing a few rows a column at a time reads each array in order, and makes one call for all.
  void pack_block(int64_t first) {
    block_start_ = first;
    block_ = std::span(rows_).first(std::min(std::ssize(rows_), batch_rows_ - first));
    for (PackedRow& row : block_) row.clear();
    for (const CellPacker& packer : packers_) packer(first, block_);
  }

  // The batches are to have just these fields.
  virtual void start_fields(int group, const std::vector<int>& fields, bool uses_threads) = 0;

  // Returns null at the end.
  virtual BatchPointer next_batch() = 0;

  std::vector<TableColumn> columns_;
  std::vector<size_t> first_columns_ = {0};  // For each field, and then the total.
  std::vector<int> cell_columns_;
  std::vector<CellPacker> packers_;
  int64_t batch_rows_ = 0;
  std::array<PackedRow, 64> rows_;
  std::span<PackedRow> block_;  // Those of `rows_` that hold rows of the present batch.
  int64_t block_start_ = 0;
};

class ParquetFile : public BatchedFile {
 public:
  explicit ParquetFile(std::shared_ptr<ExtentFile> file) {
    // Reading a page at a time keeps memory from growing with the size of a row group.
    parquet::ReaderProperties pages(reading_pool());
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrays;
    arrays.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    expect_ok(builder.Open(std::move(file), pages));
    reader_ = value_of(builder.memory_pool(reading_pool())->properties(arrays)->Build());
    metadata_ = reader_->parquet_reader()->metadata();
    arrow::FieldVector fields;
    for (const auto& field : reader_->manifest().schema_fields) fields.push_back(field.field);
    set_schema(arrow::Schema(fields));
  }

  std::vector<int64_t> group_rows() override {
    std::vector<int64_t> rows(metadata_->num_row_groups());
    for (int group = 0; group < metadata_->num_row_groups(); ++group)
      rows[group] = metadata_->RowGroup(group)->num_rows();
    return rows;
  }

 private:
  void add_leaves(const parquet::arrow::SchemaField& field) {
    if (field.is_leaf()) leaves_.push_back(field.column_index);
    for (const auto& child : field.children) add_leaves(child);
  }

  void start_fields(int group, const std::vector<int>& fields, bool uses_threads) override {
    reader_->set_use_threads(uses_threads);
    leaves_.clear();
    for (const int field : fields) add_leaves(reader_->manifest().schema_fields[field]);
    next_group_ = group;
    batches_.reset();
  }

  BatchPointer next_batch() override {
    while (true) {
      if (BatchPointer batch = batches_ ? value_of(batches_->Next()) : nullptr) return batch;
      if (next_group_ >= metadata_->num_row_groups()) return nullptr;
      reader_->set_batch_size(batch_rows(*metadata_->RowGroup(next_group_)));
      batches_ = value_of(reader_->GetRecordBatchReader({next_group_++}, leaves_));
    }
  }

  // Each batch brings all of a column's dictionary into the processor's cache, and Arrow copies it
  // if the type is a dictionary. So batches are large, within a bound on memory.
  int64_t batch_rows(const parquet::RowGroupMetaData& group) const {
    constexpr int64_t kBatchBytes = 24 << 20;
    constexpr int64_t kValueBytes = 8;
    int64_t bytes = 1;
    for (const int leaf : leaves_) {
      const auto chunk = group.ColumnChunk(leaf);
      bytes += std::max(chunk->total_uncompressed_size(), kValueBytes * chunk->num_values()) /
               std::max<int64_t>(group.num_rows(), 1);
    }
    return std::max<int64_t>(kBatchBytes / std::max<int64_t>(bytes, 1), 64);
  }

  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::vector<int> leaves_;
  int next_group_ = 0;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
};

// Each batch of Arrow's file format is a group. Its stream format is one group in all.
class IpcFile : public BatchedFile {
 public:
  IpcFile(std::shared_ptr<ExtentFile> file, bool is_stream)
      : file_(std::move(file)), is_stream_(is_stream) {
    open({});
    set_schema(is_stream ? *stream_->schema() : *batches_->schema());
  }

  std::vector<int64_t> group_rows() override {
    std::vector<int64_t> rows;
    open(columns().empty() ? std::vector<int>() : std::vector{0});
    while (const BatchPointer batch = next_batch()) rows.push_back(batch->num_rows());
    if (is_stream_) return {std::accumulate(rows.begin(), rows.end(), int64_t{0})};
    return rows;
  }

 private:
  void open(const std::vector<int>& fields) {
    arrow::ipc::IpcReadOptions options;
    options.included_fields = fields;
    options.use_threads = false;
    options.memory_pool = reading_pool();
    expect_ok(file_->Seek(0));
    next_batch_ = 0;
    if (is_stream_) {
      stream_ = value_of(arrow::ipc::RecordBatchStreamReader::Open(file_, options));
    } else {
      batches_ = value_of(arrow::ipc::RecordBatchFileReader::Open(file_, options));
    }
  }

  void start_fields(int group, const std::vector<int>& fields, bool /*uses_threads*/) override {
    open(fields);
    next_batch_ = group;
  }

  BatchPointer next_batch() override {
    if (!is_stream_ && next_batch_ >= batches_->num_record_batches()) return nullptr;
    BatchPointer batch =
        value_of(is_stream_ ? stream_->Next() : batches_->ReadRecordBatch(next_batch_++));
    // Arrow trusts the offsets in such a file unless it is asked not to.
    if (batch) expect_ok(batch->ValidateFull());
    return batch;
  }

  std::shared_ptr<ExtentFile> file_;
  bool is_stream_;
  std::shared_ptr<arrow::RecordBatchReader> stream_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> batches_;
  int next_batch_ = 0;
};

}  // namespace

std::unique_ptr<TableFile> open_table_file(int descriptor, uint64_t offset, uint64_t size,
                                           TableEncoding encoding) {
  auto file = std::make_shared<ExtentFile>(descriptor, offset, size);
  if (encoding == TableEncoding::kParquet) return std::make_unique<ParquetFile>(std::move(file));
  return std::make_unique<IpcFile>(std::move(file), encoding == TableEncoding::kArrowStream);
}

}  // namespace flotilla
