// The file that holds a model: a header and checksummed records. See docs/model-format.md.
#pragma once

#include <vector>

#include "flotilla/proto/model.pb.h"
#include "flotilla/runtime/tensor.h"
#include "flotilla/trainer/storage/file.h"

namespace flotilla {

inline constexpr const char* kModelFile = "model.flotilla";
inline constexpr const char* kPersistablesFile = "persistables.flotilla";

struct Record {
  proto::ModelRecord head;
  std::vector<Tensor> tensors;
};

class RecordWriter {
 public:
  explicit RecordWriter(const std::filesystem::path& path);

  void write(Record record);

  // Writes the End record, and puts the file in place.
  void commit();

 private:
  PendingFile file_;
  uint64_t checksum_ = 0;
};

class RecordReader {
 public:
  explicit RecordReader(const std::filesystem::path& path);

  // Throws if the record is damaged or missing. The last one has `end` set.
  Record next();

  [[noreturn]] void fail_damaged(std::string_view cause) const;

 private:
  void expect_bytes(uint64_t count) const;
  void read(std::span<std::byte> bytes);
  void read_checked(std::span<std::byte> bytes);

  File file_;
  uint64_t size_;
  uint64_t offset_ = 0;
  uint64_t checksum_ = 0;
};

}  // namespace flotilla
