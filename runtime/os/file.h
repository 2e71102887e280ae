// Files and folders. Every failure throws an Error that names the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace flotilla {

// Owns an open file descriptor. Several threads may call `read_at` at once.
class File {
 public:
  // `flags` are those of open(2). The descriptor is closed on exec.
  File(std::filesystem::path path, int flags);

  // Makes a file in `folder` that has no name, so that it goes when it is closed, even by a kill.
  static File temporary(const std::filesystem::path& folder);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  uint64_t size() const;

  // Fills `buffer` unless the file ends first. Returns how many bytes it read.
  size_t read_at(uint64_t offset, std::span<std::byte> buffer) const;

  void write(std::span<const std::byte> bytes) const;

  // Returns once all that was written is on the disk.
  void sync() const;

 private:
  File() = default;

  std::filesystem::path path_;
  int descriptor_ = -1;
};

// Writes a file that appears under its name, whole and durable, at `commit`, or else not at all. It
// owns a hidden temporary file, which the destructor removes. Only one thread may use it.
class PendingFile {
 public:
  // Says whether the constructor makes any missing folders above the file.
  enum class Folders { kMake, kMustExist };

  explicit PendingFile(std::filesystem::path path, Folders above = Folders::kMake);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void write(std::span<const std::byte> bytes) const { temporary_.write(bytes); }
  void write(std::string_view text) const { write(std::as_bytes(std::span(text))); }
  int descriptor() const { return temporary_.descriptor(); }

  // Has the disk start on what has been written, so that `commit` has less to wait for.
  void start_writing_back() const;

  void commit() const;

 private:
  std::filesystem::path path_;
  File temporary_;
};

// Returns the one spelling of a path that does not depend on the working folder. Links stay.
std::string normal_absolute_path(const std::filesystem::path& path);

// Throws kConfiguration, and names --overwrite, if the path is a file with anything in it.
void refuse_to_replace(const std::filesystem::path& path);

// Makes the folder and any missing folders above it, durably.
void make_folders(const std::filesystem::path& folder);

// Returns the names of the folder's entries, or no names if the folder does not exist.
std::vector<std::string> names_in_folder(const std::filesystem::path& folder);

// Removes the folder with all that it holds. The folder need not exist.
void remove_folder(const std::filesystem::path& folder);

// Makes one folder, but does not sync the folder above it. Returns false if the name is taken.
bool make_new_folder(const std::filesystem::path& folder);

// Returns once the folder's entries are on the disk.
void sync_folder(const std::filesystem::path& folder);

// Renames a file, and returns once the new name is on the disk. Flotilla never renames a folder,
// because mounts of object stores cannot.
void rename_durably(const std::filesystem::path& from, const std::filesystem::path& to);

// Tries out in the folder all that Flotilla does to its files, and leaves nothing behind. Throws
// kConfiguration if the file system cannot do some of it.
void expect_usable_file_system(const std::filesystem::path& folder);

// If standard input, output or error is closed, this gives its number to a descriptor that takes no
// writes. Otherwise the next file or socket would get that number, and the log would go into it.
void reserve_standard_descriptors();

}  // namespace flotilla
