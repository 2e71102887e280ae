#include "flotilla/trainer/data/files/file_versions.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "flotilla/runtime/base/cancellation.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla {
namespace {

[[noreturn]] void fail_changed(const std::string& path, bool is_piped) {
  fail(ErrorCode::kBadData, "{} changed while it was being read{}", quote(path),
       is_piped ? ", or its pipe command gives other rows each time" : "");
}

int64_t nanoseconds_in(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

uint64_t hash_run(const File& file, uint64_t first, uint64_t size) {
  constexpr uint64_t kBlockBytes = 1 << 20;
  const std::shared_ptr<const Cancellation> cancellation = Cancellation::of_this_thread();
  std::vector<std::byte> block(std::min(kBlockBytes, size + 1));
  uint64_t hash = 0;
  for (uint64_t done = 0;; done += block.size()) {
    if (cancellation) cancellation->check();
    const size_t wanted = std::min<uint64_t>(block.size(), size - done);
    const size_t count = file.read_at(first + done, std::span(block).first(wanted));
    hash = hash_bytes(block.data(), count, hash);
    if (count < block.size()) return hash;
  }
}

}  // namespace

uint64_t hash_whole_file(const File& file) { return hash_run(file, 0, file.size()); }

uint64_t hash_whole_extent(const Extent& extent) {
  return hash_run(*extent.file, extent.offset, extent.size);
}

FileVersions::FileVersions(const std::vector<std::string>& paths) {
  for (const std::string& path : paths)
    versions_[path].stamp = has_no_file(path) ? Stamp() : stamp_of(File(path, O_RDONLY));
}

void FileVersions::expect_unchanged(const File& file) {
  const Stamp now = stamp_of(file);
  const MutexLock lock(mutex_);
  Version& version = versions_.at(file.path());
  if (now.size != version.stamp.size) fail_changed(file.path(), false);
  const bool is_modified = now.modified != version.stamp.modified;
  if (!is_modified && now.status_changed == version.stamp.status_changed) return;
  // A change of owner or of links moves the status time too, and so does a copy that keeps the
  // other time. Only the contents can tell those apart for certain.
  if (version.hash ? hash_whole_file(file) != *version.hash
                   : is_modified || now.inode != version.stamp.inode)
    fail_changed(file.path(), false);
  version.stamp = now;
}

void FileVersions::expect_hash(const std::string& path, uint64_t hash, bool is_piped) {
  const MutexLock lock(mutex_);
  std::optional<uint64_t>& known = versions_.at(path).hash;
  if (known.value_or(hash) != hash) {
    has_refused_a_hash_ = true;
    fail_changed(path, is_piped);
  }
  known = hash;
}

std::optional<uint64_t> FileVersions::hash_of(const std::string& path) const {
  const MutexLock lock(mutex_);
  return versions_.at(path).hash;
}

FileVersions::Stamp FileVersions::stamp_of(const File& file) {
  struct stat status = {};
  if (fstat(file.descriptor(), &status) != 0) fail_io("cannot read", file.path().native());
  return {status.st_size, nanoseconds_in(status.st_mtim), status.st_ino,
          nanoseconds_in(status.st_ctim)};
}

}  // namespace flotilla
