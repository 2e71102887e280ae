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

}  // namespace

uint64_t hash_whole_file(const File& file) {
  const std::shared_ptr<const Cancellation> cancellation = Cancellation::of_this_thread();
  std::vector<std::byte> block(std::min<uint64_t>(kHashedBlockBytes, file.size() + 1));
  uint64_t hash = 0;
  for (uint64_t offset = 0;; offset += block.size()) {
    if (cancellation) cancellation->check();
    const size_t count = file.read_at(offset, block);
    hash = hash_bytes(block.data(), count, hash);
    if (count < block.size()) return hash;
  }
}

FileVersions::FileVersions(const std::vector<std::string>& paths, bool is_piped)
    : is_piped_(is_piped) {
  for (const std::string& path : paths)
    versions_[path].stamp = is_url(path) ? Stamp() : stamp_of(File(path, O_RDONLY));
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
  const bool has_hash = !is_piped_ && !version.block_hashes.empty();
  if (has_hash ? hash_whole_file(file) != version.block_hashes.front()
               : is_modified || now.inode != version.stamp.inode)
    fail_changed(file.path(), false);
  version.stamp = now;
}

void FileVersions::expect_block(const std::string& path, size_t block, uint64_t hash) {
  const MutexLock lock(mutex_);
  std::vector<uint64_t>& hashes = versions_.at(path).block_hashes;
  if (block == hashes.size()) hashes.push_back(hash);
  if (hashes.at(block) != hash) fail_changed(path, is_piped_);
}

std::vector<uint64_t> FileVersions::block_hashes(const std::string& path) const {
  const MutexLock lock(mutex_);
  return versions_.at(path).block_hashes;
}

FileVersions::Stamp FileVersions::stamp_of(const File& file) {
  struct stat status = {};
  if (fstat(file.descriptor(), &status) != 0) fail_io("cannot read", file.path().native());
  return {status.st_size, nanoseconds_in(status.st_mtim), status.st_ino,
          nanoseconds_in(status.st_ctim)};
}

}  // namespace flotilla
