#include "flotilla/trainer/data/files/file_listing.h"

namespace flotilla {

std::optional<Extent> FileListing::copy_of(const std::string& path) const {
  const MutexLock lock(mutex_);
  const auto found = copies_.find(path);
  return found == copies_.end() ? std::nullopt : std::optional(found->second);
}

void FileListing::set_copy(const std::string& path, Extent copy) {
  const MutexLock lock(mutex_);
  copies_[path] = std::move(copy);
}

Extent FileListing::copy_of(const std::string& path, const std::function<void(Spool&)>& write) {
  const MutexLock lock(spool_mutex_);
  if (std::optional<Extent> copy = copy_of(path)) return std::move(*copy);
  const uint64_t start = spool_.size();
  write(spool_);
  Extent copy = spool_.from(start);
  set_copy(path, copy);
  return copy;
}

std::vector<std::shared_ptr<const FileReading>> FileListing::readings_of(
    const std::string& path) const {
  const MutexLock lock(mutex_);
  const auto found = readings_.find(path);
  if (found == readings_.end()) return {};
  return found->second;
}

void FileListing::set_reading(const std::string& path, FileReading reading) {
  const MutexLock lock(mutex_);
  auto& all = readings_[path];
  std::erase_if(all, [&](const auto& old) { return old->columns_hash == reading.columns_hash; });
  all.push_back(std::make_shared<FileReading>(std::move(reading)));
}

}  // namespace flotilla
