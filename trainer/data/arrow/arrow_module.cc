// The module's entry, and the two ways in which it writes tables.
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/ipc/writer.h>
#include <arrow/table_builder.h>
#include <fcntl.h>
#include <parquet/arrow/writer.h>

#include <cmath>

#include "flotilla/trainer/data/arrow/arrow_errors.h"
#include "flotilla/trainer/data/arrow/arrow_files.h"

namespace flotilla {
namespace {

// Arrow closes the descriptor that it is given.
std::shared_ptr<arrow::io::FileOutputStream> output_to(int descriptor) {
  return value_of(arrow::io::FileOutputStream::Open(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)));
}

class ParquetWriter : public TableWriter {
 public:
  ParquetWriter(int descriptor, const Layout& layout)
      : is_float32_(layout.is_float32), has_vectors_(layout.vector_size != 0) {
    arrow::FieldVector fields;
    for (const std::string& name : layout.text_columns)
      fields.push_back(arrow::field(name, arrow::utf8()));
    std::shared_ptr<arrow::DataType> type = is_float32_ ? arrow::float32() : arrow::float64();
    if (has_vectors_) type = arrow::fixed_size_list(type, layout.vector_size);
    for (const std::string& name : layout.number_columns)
      fields.push_back(arrow::field(name, type));
    const std::shared_ptr<arrow::Schema> schema = arrow::schema(fields);
    arrow::MemoryPool* pool = arrow::default_memory_pool();
    builder_ = value_of(arrow::RecordBatchBuilder::Make(schema, pool));
    // Only Arrow's own schema says that the lists have a fixed size.
    parquet::ArrowWriterProperties::Builder properties;
    if (has_vectors_) properties.store_schema();
    writer_ = value_of(parquet::arrow::FileWriter::Open(
        *schema, pool, output_to(descriptor),
        parquet::WriterProperties::Builder().compression(arrow::Compression::SNAPPY)->build(),
        properties.build()));
  }

  void add(std::span<const std::string> texts, std::span<const double> numbers) override {
    constexpr int64_t kBatchRows = 4096;
    int field = 0;
    for (const std::string& text : texts) {
      auto* column = builder_->GetFieldAs<arrow::StringBuilder>(field++);
      expect_ok(text.empty() ? column->AppendNull() : column->Append(text));
    }
    auto* vectors =
        has_vectors_ ? builder_->GetFieldAs<arrow::FixedSizeListBuilder>(field) : nullptr;
    if (has_vectors_) expect_ok(vectors->Append());
    for (const double number : numbers) {
      arrow::ArrayBuilder* column =
          has_vectors_ ? vectors->value_builder() : builder_->GetField(field++);
      if (std::isnan(number)) {
        expect_ok(column->AppendNull());
      } else if (is_float32_) {
        expect_ok(static_cast<arrow::FloatBuilder*>(column)->Append(static_cast<float>(number)));
      } else {
        expect_ok(static_cast<arrow::DoubleBuilder*>(column)->Append(number));
      }
    }
    if (++rows_ % kBatchRows == 0) flush();
  }

  void finish() override {
    flush();
    expect_ok(writer_->Close());
  }

 private:
  void flush() { expect_ok(writer_->WriteRecordBatch(*value_of(builder_->Flush()))); }

  bool is_float32_;
  bool has_vectors_;
  std::unique_ptr<arrow::RecordBatchBuilder> builder_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
  int64_t rows_ = 0;
};

class ArrowLibrary : public TableLibrary {
 public:
  std::unique_ptr<TableFile> open(int descriptor, uint64_t offset, uint64_t size,
                                  TableEncoding encoding) const override {
    return open_table_file(descriptor, offset, size, encoding);
  }

  // A data frame often comes as one batch. Slices of it can be read back in little memory.
  void copy_stream(ArrowArrayStream* stream, int descriptor) const override {
    constexpr int64_t kSliceRows = 16'384;
    const auto batches = value_of(arrow::ImportRecordBatchReader(stream));
    const auto writer =
        value_of(arrow::ipc::MakeStreamWriter(output_to(descriptor), batches->schema()));
    while (const auto batch = value_of(batches->Next())) {
      for (int64_t first = 0; first < batch->num_rows(); first += kSliceRows)
        expect_ok(writer->WriteRecordBatch(*batch->Slice(first, kSliceRows)));
    }
    expect_ok(writer->Close());
  }

  std::unique_ptr<TableWriter> write_parquet(int descriptor,
                                             const TableWriter::Layout& layout) const override {
    return std::make_unique<ParquetWriter>(descriptor, layout);
  }
};

const ArrowLibrary kArrowLibrary;

}  // namespace
}  // namespace flotilla

extern "C" {
[[gnu::visibility("default")]] const flotilla::TableLibrary* flotilla_table_library =
    &flotilla::kArrowLibrary;
}
