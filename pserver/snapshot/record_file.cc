#include "flotilla/pserver/snapshot/record_file.h"

#include <fcntl.h>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/runtime/tensor/tensor_proto.h"

namespace flotilla {
namespace {

constexpr std::string_view kMagic = "FLOTILLA";
constexpr uint32_t kFormatVersion = 2;

bool starts_with_record_magic(const File& file) {
  std::string magic(kMagic.size(), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(magic)));
  return magic == kMagic;
}

// A fuzzer could never get past a checksum.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr bool kVerifiesChecksums = false;
#else
constexpr bool kVerifiesChecksums = true;
#endif

template <typename T>
std::span<std::byte> bytes_in(T& number) {
  return std::as_writable_bytes(std::span(&number, 1));
}

// Each checksum seeds the next, so a lost or moved record shows too.
uint64_t extend_checksum(uint64_t checksum, std::span<const std::byte> bytes) {
  return hash_bytes(bytes.data(), bytes.size(), checksum);
}

}  // namespace

RecordWriter::RecordWriter(const std::filesystem::path& path, PendingFile::Folders above,
                           BufferedFile::Cache cache)
    : file_(path, above, cache) {
  append(std::as_bytes(std::span(kMagic)));
  append(std::as_bytes(std::span(&kFormatVersion, 1)));
}

void RecordWriter::write(Record record) {
  InterruptionCheck()();
  const auto write_checked = [&](std::span<const std::byte> bytes) {
    checksum_ = extend_checksum(checksum_, bytes);
    append(bytes);
    append(bytes_in(checksum_));
  };
  for (const Tensor& tensor : record.tensors) {
    write_tensor_desc(tensor.dtype(), tensor.shape(), *record.head.add_tensors());
  }
  std::string head;
  if (!record.head.SerializeToString(&head)) fail_argument("the program is larger than 2 GiB");
  auto length = static_cast<uint32_t>(head.size());
  append(bytes_in(length));
  write_checked(std::as_bytes(std::span(head)));
  for (const Tensor& tensor : record.tensors) write_checked(bytes_of(tensor));
}

proto::CheckpointPart RecordWriter::commit() {
  Record end;
  end.head.mutable_end();
  write(std::move(end));
  file_.commit();
  proto::CheckpointPart part;
  part.set_bytes(size_);
  part.set_checksum(checksum_);
  return part;
}

void RecordWriter::append(std::span<const std::byte> bytes) {
  size_ += bytes.size();
  file_.write(bytes);
}

bool is_record_file(const std::filesystem::path& path) {
  return starts_with_record_magic(File(path, O_RDONLY));
}

RecordReader::RecordReader(const std::filesystem::path& path)
    : file_(path, O_RDONLY), stamp_(FileStamp::of(file_)), size_(stamp_.size) {
  offset_ = kMagic.size();
  if (!starts_with_record_magic(file_))
    fail(ErrorCode::kBadData, "{} is damaged, or is not a Flotilla model or checkpoint",
         quote(path.native()));
  uint32_t version = 0;
  read(bytes_in(version));
  if (version > kFormatVersion) fail_newer_release(path, fmt::format("format version {}", version));
  if (version == 0) fail_damaged("it has no format version");
}

proto::CheckpointPart RecordReader::identity() const {
  uint64_t last_checksum = 0;
  file_.read_at(size_ - sizeof last_checksum, bytes_in(last_checksum));
  proto::CheckpointPart part;
  part.set_bytes(size_);
  part.set_checksum(last_checksum);
  return part;
}

Record RecordReader::next(const Filter& is_wanted) {
  InterruptionCheck()();
  uint32_t length = 0;
  read(bytes_in(length));
  expect_bytes(length);
  std::string head(length, '\0');
  read_checked(std::as_writable_bytes(std::span(head)));
  Record record;
  if (!record.head.ParseFromString(head)) fail_damaged("a record does not parse");
  if (record.head.body_case() == proto::ModelRecord::BODY_NOT_SET)
    fail_newer_release(file_.path(), "a record of an unknown kind");
  const bool is_read = !is_wanted || is_wanted(record.head);
  for (const proto::TensorDesc& desc : record.head.tensors()) {
    expect_bytes(byte_size_of(desc));
    if (is_read) {
      record.offsets.push_back(offset_);
      read_checked(overwrite_bytes(record.tensors.emplace_back(), dtype_of(desc), shape_of(desc)));
    } else {
      offset_ += byte_size_of(desc);
      read(bytes_in(checksum_));
    }
  }
  if (record.head.has_end() && offset_ != size_) fail_damaged("bytes follow its end");
  return record;
}

void RecordReader::expect_to_be(const proto::CheckpointPart& part) const {
  if (kVerifiesChecksums && (part.bytes() != size_ || part.checksum() != checksum_))
    fail_damaged("it is not the file that the manifest lists");
}

void RecordReader::fail_damaged(std::string_view cause) const {
  fail(ErrorCode::kBadData, "{} is damaged: {}", quote(file_.path().native()), cause);
}

void RecordReader::expect_bytes(uint64_t count) const {
  if (count > size_ - offset_) fail_damaged("it ends too soon");
}

void RecordReader::read(std::span<std::byte> bytes) {
  if (file_.read_at(offset_, bytes) != bytes.size()) fail_damaged("it ends too soon");
  offset_ += bytes.size();
}

void RecordReader::read_checked(std::span<std::byte> bytes) {
  read(bytes);
  checksum_ = extend_checksum(checksum_, bytes);
  uint64_t stored = 0;
  read(bytes_in(stored));
  if (kVerifiesChecksums && stored != checksum_)
    fail_damaged(fmt::format("the checksum before byte {} is wrong", offset_));
}

void fail_newer_release(const std::filesystem::path& path, std::string_view evidence) {
  fail(ErrorCode::kConfiguration,
       "{} has {}, so a newer release of Flotilla wrote it; upgrade to use it",
       quote(path.native()), evidence);
}

bool is_whole_record_file(const std::filesystem::path& path) try {
  if (!exists(path)) return false;
  for (RecordReader reader(path); !reader.next().head.has_end();) {
  }
  return true;
} catch (const Error& error) {
  if (error.code() != ErrorCode::kBadData) throw;
  log(LogLevel::kWarning, "{}", error.what());
  return false;
}

}  // namespace flotilla
