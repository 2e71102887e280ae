#include "flotilla/runtime/os/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// The temporary file is hidden, so that a reader of the whole folder skips it.
File create_temporary_beside(const fs::path& path, PendingFile::Folders above) {
  if (above == PendingFile::Folders::kMake) make_folders(folder_of(path));
  const std::string name =
      fmt::format(".{}.{:08x}", path.filename().string(), std::random_device()());
  return {folder_of(path) / name, O_WRONLY | O_CREAT | O_EXCL};
}

}  // namespace

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_io("cannot open", path_.native());
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

uint64_t File::size() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) fail_io("cannot read", path_.native());
  return status.st_size;
}

size_t File::read_at(uint64_t offset, std::span<std::byte> buffer) const {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(
        descriptor_, &buffer[filled], buffer.size() - filled, static_cast<off_t>(offset + filled)));
    if (count < 0) fail_io("cannot read", path_.native());
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

void File::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) fail_io("cannot write", path_.native());
    bytes = bytes.subspan(count);
  }
}

void File::sync() const {
  if (fsync(descriptor_) != 0) fail_io("cannot write", path_.native());
}

PendingFile::PendingFile(fs::path path, Folders above)
    : path_(std::move(path)), temporary_(create_temporary_beside(path_, above)) {}

PendingFile::~PendingFile() { unlink(temporary_.path().c_str()); }

void PendingFile::commit() const {
  temporary_.sync();
  rename_durably(temporary_.path(), path_);
}

std::vector<std::string> names_in_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != end(at); at.increment(error))
    names.push_back(at->path().filename());
  if (error && error != std::errc::no_such_file_or_directory)
    fail(ErrorCode::kIo, "cannot list {}: {}", quote(folder.native()), error.message());
  return names;
}

void remove_folder(const fs::path& folder) {
  std::error_code error;
  fs::remove_all(folder, error);
  if (error) fail(ErrorCode::kIo, "cannot remove {}: {}", quote(folder.native()), error.message());
}

void rename_durably(const fs::path& from, const fs::path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) fail_io("cannot write", to.native());
  File(folder_of(to), O_RDONLY).sync();
}

void make_folders(const fs::path& folder) {
  std::error_code error;
  if (fs::is_directory(folder, error)) return;
  if (folder.has_relative_path() && folder.has_parent_path() &&
      !fs::exists(folder.parent_path(), error))
    make_folders(folder.parent_path());
  fs::create_directory(folder, error);
  if (error) {
    fail(ErrorCode::kIo, "cannot make the folder {}: {}", quote(folder.native()), error.message());
  }
  // Unless the parent is synced, a power cut could lose the folder and the synced files in it.
  File(folder / "..", O_RDONLY).sync();
}

}  // namespace flotilla
