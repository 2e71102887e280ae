// The files of models and checkpoints: a header and checksummed records. See docs/formats.md.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "flotilla/proto/model.pb.h"
#include "flotilla/runtime/os/buffered_file.h"
#include "flotilla/runtime/os/mapped_file.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

inline constexpr const char* kModelFile = "model.flotilla";
inline constexpr const char* kPersistablesFile = "persistables.flotilla";

// A head, and the tensors that it describes.
struct Record {
  proto::ModelRecord head;
  std::vector<Tensor> tensors;
  std::vector<uint64_t> offsets = {};  // Where a reader found each tensor in the file.
};

// Writes a new file, which replaces any old one only at `commit`.
class RecordWriter {
 public:
  explicit RecordWriter(const std::filesystem::path& path,
                        PendingFile::Folders above = PendingFile::Folders::kMake,
                        BufferedFile::Cache cache = BufferedFile::Cache::kUse);

  void write(Record record);

  // Writes the End record, and puts the file in place. Returns what identifies its contents.
  proto::CheckpointPart commit();

 private:
  void append(std::span<const std::byte> bytes);

  BufferedFile file_;
  uint64_t size_ = 0;
  uint64_t checksum_ = 0;
};

// Returns whether the file begins as a file of records does.
bool is_record_file(const std::filesystem::path& path);

// Reads a file from its start, and checks each record as it goes.
class RecordReader {
 public:
  using Filter = std::function<bool(const proto::ModelRecord&)>;

  // Here and in `next`, the error is kBadData for damage, and kConfiguration for a file of a newer
  // release. Such a file is whole, so it must never be passed over or replaced.
  explicit RecordReader(const std::filesystem::path& path);

  const File& file() const { return file_; }
  const FileStamp& stamp() const { return stamp_; }  // It is from when the file was opened.

  // Returns what identifies the file's contents. It reads only the file's end, and checks nothing.
  proto::CheckpointPart identity() const;

  // Throws if the record is damaged or missing. The last one has `end` set. The tensors of a record
  // that is not wanted are neither read nor checked.
  Record next(const Filter& is_wanted = {});

  // After the last record, throws unless this is the file that the writer committed.
  void expect_to_be(const proto::CheckpointPart& part) const;

  [[noreturn]] void fail_damaged(std::string_view cause) const;

 private:
  void expect_bytes(uint64_t count) const;
  void read(std::span<std::byte> bytes);
  void read_checked(std::span<std::byte> bytes);

  File file_;
  FileStamp stamp_;
  uint64_t size_;
  uint64_t offset_ = 0;
  uint64_t checksum_ = 0;
};

// Throws kConfiguration. `evidence` completes the sentence "It has ...".
[[noreturn]] void fail_newer_release(const std::filesystem::path& path, std::string_view evidence);

// Returns whether the file is there and undamaged, after reading all of it. It logs any damage.
bool is_whole_record_file(const std::filesystem::path& path);

}  // namespace flotilla
