#include "flotilla/runtime/os/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {
namespace {

FileStamp stamp_in(const struct stat& status) {
  return {status.st_ino, status.st_size,
          status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

}  // namespace

std::optional<FileStamp> FileStamp::of(const std::filesystem::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return stamp_in(status);
}

FileStamp FileStamp::of(const File& file) {
  struct stat status = {};
  if (fstat(file.descriptor(), &status) != 0) fail_io("cannot read", file.path().native());
  return stamp_in(status);
}

MappedFile::MappedFile(const File& file, Residence residence)
    : path_(absolute(file.path())), stamp_(FileStamp::of(file)), residence_(residence) {
  const auto size = static_cast<size_t>(stamp_.size);
  const bool is_copied = residence == Residence::kCopied;
  void* start =
      is_copied ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start == MAP_FAILED) fail_io("cannot map", file.path().native());
  bytes_ = {static_cast<std::byte*>(start), size};
  madvise(start, size, is_copied ? MADV_HUGEPAGE : MADV_RANDOM);
  try {
    if (is_copied) file.read_at(0, bytes_);
  } catch (const Error&) {
    munmap(start, size);
    throw;
  }
}

MappedFile::~MappedFile() { munmap(bytes_.data(), bytes_.size()); }

bool MappedFile::is_intact() const {
  if (residence_ == Residence::kCopied) return true;
  const std::optional<FileStamp> now = FileStamp::of(path_);
  return !now || now->inode != stamp_.inode || now == stamp_;
}

}  // namespace flotilla
