#pragma once

#include <optional>
#include <span>

#include "flotilla/runtime/os/file.h"

namespace flotilla {

// What tells one version of a file from another, without reading it.
struct FileStamp {
  bool operator==(const FileStamp&) const = default;

  // Returns nothing if there is no file at the path.
  static std::optional<FileStamp> of(const std::filesystem::path& path);
  static FileStamp of(const File& file);

  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified = 0;  // In nanoseconds since 1970.
};

// All of a file's bytes, to be read by any number of threads. It keeps no descriptor, and the bytes
// outlast the file's removal or its replacement by a rename.
class MappedFile {
 public:
  // A mapping takes no memory of its own, but shows whatever is written into the file later. And
  // reading past the end of a file that has been cut short raises SIGBUS.
  enum class Residence { kMapped, kCopied };

  MappedFile(const File& file, Residence residence);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  const std::filesystem::path& path() const { return path_; }
  const FileStamp& stamp() const { return stamp_; }

  // Returns false if the bytes may no longer be those that the file had at first.
  bool is_intact() const;

 private:
  std::filesystem::path path_;
  FileStamp stamp_;
  Residence residence_;
  std::span<std::byte> bytes_;
};

}  // namespace flotilla
