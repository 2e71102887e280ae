#include "flotilla/runtime/os/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include <absl/cleanup/cleanup.h>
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

bool is_unsupported(int error) { return error == EINVAL || error == ENOSYS || error == ENOTSUP; }

}  // namespace

// Some network file systems refuse this call, as their changes to folders are durable at once.
void sync_folder(const fs::path& folder) {
  const File opened(folder, O_RDONLY);
  if (fsync(opened.descriptor()) != 0 && !is_unsupported(errno))
    fail_io("cannot write", folder.native());
}

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_io("cannot open", path_.native());
}

File File::temporary(const fs::path& folder) {
  std::string name = folder / ".flotilla-XXXXXX";
  File file;
  file.descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (file.descriptor_ < 0 || unlink(name.c_str()) != 0)
    fail_io("cannot make a temporary file in", folder.native());
  file.path_ = name;
  return file;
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

// A failure here is ignored, because the sync in `commit` reports any that matters.
void PendingFile::start_writing_back() const {
  sync_file_range(descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void PendingFile::commit() const {
  temporary_.sync();
  rename_durably(temporary_.path(), path_);
}

std::string normal_absolute_path(const fs::path& path) {
  return (absolute(path) / "").lexically_normal().parent_path();
}

void refuse_to_replace(const fs::path& path) {
  if (!is_regular_file(path) || file_size(path) == 0) return;
  fail(ErrorCode::kConfiguration, "{} exists already; choose another --output, or pass --overwrite",
       quote(path.native()));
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
  sync_folder(folder_of(to));
}

bool make_new_folder(const fs::path& folder) {
  if (mkdir(folder.c_str(), 0777) != 0) {
    if (errno == EEXIST) return false;
    fail_io("cannot make the folder", folder.native());
  }
  return true;
}

void expect_usable_file_system(const fs::path& folder) {
  const fs::path trial = folder / fmt::format(".trial-{:08x}", std::random_device()());
  make_folders(trial);
  const absl::Cleanup clean_up = [&] {
    std::error_code ignored;
    fs::remove_all(trial, ignored);
  };
  const auto expect = [&](bool has_worked, const char* ability) {
    if (has_worked) return;
    if (!is_unsupported(errno) && errno != EPERM && errno != EXDEV)
      fail_io("cannot write in", folder.native());
    const std::string reason = std::generic_category().message(errno);
    fail(ErrorCode::kConfiguration,
         "the file system of {} cannot {} ({}), so nothing could be saved there safely; choose "
         "another folder, and copy the result when the job is done",
         quote(folder.native()), ability, reason);
  };
  const fs::path file = trial / "file";
  for (const char* name : {"first", "second"}) {
    File(trial / name, O_WRONLY | O_CREAT | O_EXCL).sync();
    expect(rename((trial / name).c_str(), file.c_str()) == 0, "rename a file");
  }
  const int appending = open(file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  expect(appending >= 0, "append to a file");
  close(appending);
  expect(unlink(file.c_str()) == 0, "remove a file");
}

void reserve_standard_descriptors() {
  // A new descriptor gets the lowest number that is free.
  int descriptor = 0;
  while (descriptor >= 0 && descriptor <= STDERR_FILENO) descriptor = open("/dev/null", O_RDONLY);
  if (descriptor >= 0) close(descriptor);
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
  sync_folder(folder / "..");
}

}  // namespace flotilla
